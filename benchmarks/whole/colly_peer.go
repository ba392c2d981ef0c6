// Colly crawls whole sites on every core, and stores each page's title, text and links.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/gocolly/colly/v2"
)

var (
	seedFile = flag.String("seeds", "", "a file with one URL for each site")
	outFile  = flag.String("out", "", "the JSON Lines file to write")
	proxy    = flag.String("proxy", "", "without one, every host is taken to be on loopback")
	delay    = flag.Float64("delay", 0, "seconds between a site's requests")
)

type Page struct {
	URL, Title, Text string
	Links            map[string]string
}

func main() {
	flag.Parse()
	seeds, err := os.ReadFile(*seedFile)
	check(err)
	file, err := os.Create(*outFile)
	check(err)

	lines := make(chan []byte, 64)
	var crawling sync.WaitGroup
	for _, seed := range strings.Fields(string(seeds)) {
		crawling.Go(func() { crawlSite(seed, lines) })
	}
	go func() { crawling.Wait(); close(lines) }()

	buffered := bufio.NewWriter(file)
	for line := range lines {
		buffered.Write(line)
		buffered.WriteByte('\n')
	}
	check(buffered.Flush())
}

// crawlSite keeps its own frontier, which is faster than having Colly hash every link.
func crawlSite(seed string, lines chan<- []byte) {
	origin := strings.Join(strings.SplitAfterN(seed, "/", 4)[:3], "")
	frontier, known := []string{seed}, map[string]struct{}{seed: {}}

	collector := colly.NewCollector()
	collector.AllowURLRevisit, collector.IgnoreRobotsTxt = true, false
	collector.WithTransport(transport())
	collector.OnHTML("html", func(root *colly.HTMLElement) {
		page := read(root)
		for target := range page.Links {
			if _, isKnown := known[target]; !isKnown && strings.HasPrefix(target, origin) {
				known[target] = struct{}{}
				frontier = append(frontier, target)
			}
		}
		line, err := json.Marshal(page)
		check(err)
		lines <- line
	})
	for len(frontier) > 0 {
		address := frontier[0]
		frontier = frontier[1:]
		collector.Visit(address) // a broken link is no reason to stop
		time.Sleep(time.Duration(*delay * float64(time.Second)))
	}
}

// read resolves each distinct href once, as the other peers do.
func read(root *colly.HTMLElement) Page {
	anchors := map[string]string{}
	root.ForEach("a[href]", func(_ int, link *colly.HTMLElement) {
		anchors[strings.SplitN(link.Attr("href"), "#", 2)[0]] = link.Text
	})
	links := make(map[string]string, len(anchors))
	for href, text := range anchors {
		links[root.Request.AbsoluteURL(href)] = text
	}
	return Page{root.Request.URL.String(), root.ChildText("title"), root.Text, links}
}

func transport() *http.Transport {
	toLoopback := func(ctx context.Context, network, address string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(address)
		return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
	}
	made := &http.Transport{DialContext: toLoopback, ForceAttemptHTTP2: true}
	if *proxy != "" {
		address, err := url.Parse(*proxy)
		check(err)
		made.Proxy = http.ProxyURL(address)
	}
	return made
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
