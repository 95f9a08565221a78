// Wires the parts of the page together.
"use strict";

/** @param {Data} data */
function showFindings({ title, command, selection, verdict, warnings }) {
  document.title = `${title} · stackpoll`;
  byId("title").textContent = title;
  byId("title").title = command;
  const sentences = selection ? [`Selected: ${selection}.`, ...verdict] : verdict;
  byId("verdict").replaceChildren(...sentences.map((text) => make("li", "", text)));
  byId("warnings").replaceChildren(...warnings.map((text) => make("li", "", `Warning, ${text}.`)));
}

/** @param {() => void} onChange */
function followTheme(onChange) {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  /** @type {(dark: boolean) => void} */
  const apply = (dark) => {
    dataset.theme = dark ? "dark" : "light";
    onChange();
  };
  system.onchange = () => apply(system.matches);
  byId("theme").onclick = () => apply(dataset.theme !== "dark");
  apply(system.matches);
}

/**
 * @param {Data} data
 * @param {Buckets | null} range
 * @returns {string}
 */
function summaryOf({ samples, edgesNs, confidence, sections }, range) {
  const all = { first: 0, end: samples.length };
  const { first, end } = range ?? all;
  const seconds = ((edgesNs[end] - edgesNs[first]) / 1e9).toFixed(2);
  const count = `${sumOver(samples, all)} samples in ${seconds} s.`;
  const ranges = `Ranges are ${Number((100 * confidence).toPrecision(12))}% confidence intervals`;
  if (!range) return `${count} ${ranges}.`;
  const points = 100 * Math.max(0, ...sections.map((section) => marginOver(section, range)));
  const widened =
    points >= 0.05
      ? `, widened by up to ${points.toFixed(1)} points for late, missed and uncertain samples`
      : "";
  const kernels = sections.some(({ rows }) => rows.some(({ inKernel }) => inKernel));
  const fixed = kernels
    ? "The verdict, and how kernels divide among their lines, are"
    : "The verdict is";
  return `${sumOver(samples, range)} of ${count} ${ranges}${widened}. ${fixed} from all samples.`;
}

function main() {
  /** @type {Data} */
  const data = JSON.parse(byId("data").textContent ?? "");
  showFindings(data);
  const source = new SourceView(data);
  const table = new HotLines(source);
  /** @type {Section[]} */
  let sections = [];
  const flame = new FlameGraph(({ place, section }) => {
    // A kernel's line has its shares under a GPU, wherever its frame is.
    const owner = [section, ...sections].find(({ rows }) =>
      rows.some((row) => row.place === place),
    );
    if (place?.line && owner) source.show(owner, place);
  });
  const timeline = new Timeline(data, (range) => {
    sections = sectionsFor(data, range);
    byId("summary").textContent = summaryOf(data, range);
    table.show(sections);
    source.refresh(sections);
    flame.show(sections);
  });
  followTheme(() => timeline.draw());
  timeline.selectAll();
  addEventListener("resize", () => {
    timeline.draw();
    flame.draw();
  });
}

main();
