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

function main() {
  /** @type {Data} */
  const data = JSON.parse(byId("data").textContent ?? "");
  showFindings(data);
  const counting = new Counting(data);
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
  const timeline = new Timeline(counting, (fromNs, toNs) => {
    const counts = counting.count(fromNs, toNs);
    sections = counts.sections;
    const whole = counts.samples === counting.times.length;
    const widened =
      counts.doubt > 0
        ? `, widened for the ${(100 * counts.doubt).toFixed(1)}% of instants that were late, missed or in doubt`
        : "";
    byId("summary").textContent =
      `${counts.samples} ${whole ? "" : `of ${counting.times.length} `}samples in ${((toNs - fromNs) / 1e9).toFixed(2)} s. ` +
      `Ranges are ${Number((100 * data.confidence).toPrecision(12))}% confidence intervals${widened}.` +
      (whole
        ? ""
        : ` The verdict${data.gpus.length > 0 ? ", and how kernels divide among their lines, are" : " is"} from all samples.`);
    table.show(sections);
    source.refresh(sections);
    flame.show(sections);
  });
  followTheme(() => timeline.draw());
  timeline.select(data.beginNs, data.endNs);
  addEventListener("resize", () => {
    timeline.draw();
    flame.draw();
  });
}

main();
