// Draws each formula in the arguments in every way that KaTeX and MathJax can, as JSON.
import katex from "katex";
import { liteAdaptor } from "mathjax-full/js/adaptors/liteAdaptor.js";
import { RegisterHTMLHandler } from "mathjax-full/js/handlers/html.js";
import { TeX } from "mathjax-full/js/input/tex.js";
import { mathjax } from "mathjax-full/js/mathjax.js";
import { CHTML } from "mathjax-full/js/output/chtml.js";
import { SVG } from "mathjax-full/js/output/svg.js";

const adaptor = liteAdaptor();
RegisterHTMLHandler(adaptor);

const drawnBy = (output) => (tex) =>
  adaptor.outerHTML(mathjax.document("", { InputJax: new TeX(), OutputJax: output }).convert(tex));
const ways = {
  "KaTeX": (tex) => katex.renderToString(tex),
  "KaTeX's HTML alone": (tex) => katex.renderToString(tex, { output: "html" }),
  "MathML alone": (tex) =>
    katex.renderToString(tex, { output: "mathml" }).replace(/<annotation.*annotation>/, ""),
  "MathJax's HTML": drawnBy(new CHTML()),
  "MathJax's SVG": drawnBy(new SVG()),
};
const drawn = Object.entries(ways).map(([name, draw]) => [name, process.argv.slice(2).map((tex) => draw(tex))]);
console.log(JSON.stringify(Object.fromEntries(drawn)));
