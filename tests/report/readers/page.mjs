// The HTML report in headless Chromium. With $SCREENSHOTS set to a folder, pictures go there.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

import { altered, exported, inSource, real, report, run } from "./support.mjs";

const browser = await chromium.launch({
  executablePath: run("sh", ["-c", "command -v chromium"]).trim(),
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

/** Runs `use` on the page, which must make no request and raise no error meanwhile. */
async function withPage(profile, use, options = {}) {
  const url = pathToFileURL(exported(profile, "html")).href;
  const page = await browser.newPage({
    viewport: { width: 1400, height: 1000 },
    offline: true,
    ...options,
  });
  const faults = [];
  page.on("request", (request) => request.url() !== url && faults.push(request.url()));
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => faults.push(message.text()));
  await page.goto(url);
  assert.deepEqual(faults, []);
  await use(page);
  assert.deepEqual(faults, []);
  await page.close();
}

async function picture(page, name) {
  const folder = process.env.SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true });
}

/** A share as the page prints it, in tenths of a percent. */
const tenthsOf = ({ fraction, low, high }) => [
  Math.min(Math.round(1000 * fraction), fraction < 1 - 1e-9 ? 999 : 1000),
  Math.floor(1000 * low + 1e-9),
  Math.ceil(1000 * high - 1e-9),
];

const tenthsIn = (text) =>
  text
    .replace("<0.1", "0")
    .match(/[\d.]+/g)
    .slice(-3)
    .map((number) => Math.round(10 * number));

/** For each section, its states, operations and lines, as pairs of a label and a share. */
async function figuresOn(page) {
  for (const more of await page.getByRole("button", { name: "Show all" }).elementHandles())
    await more.click();
  const tables = await page.$$eval("#lines table", (all) =>
    all.map((table) => [
      ...[...table.querySelectorAll(".states span")].map(({ textContent }) => [
        "state",
        textContent,
      ]),
      ...[...table.rows]
        .filter((row) => row.cells.length === 4 || row.querySelector("b"))
        .map(({ cells, title }) => [
          `${title} ${cells.length === 4 ? cells[2].textContent : ""}`,
          cells[0].textContent,
        ]),
    ]),
  );
  return tables.map((rows) => rows.map(([label, text]) => [label, tenthsIn(text)]));
}

/** The same from the command's JSON. */
function figuresIn({ groups, gpus }) {
  const states = (shares) =>
    shares.filter((share) => share?.fraction > 0).map((share) => ["state", share]);
  const lines = (rows) =>
    rows
      .filter(({ file }) => file)
      .map((row) => [`${row.function} ${row.file.split("/").pop()}:${row.line}`, row.total]);
  return [
    ...groups
      .filter(({ idle }) => !idle)
      .map((group) => [...states(Object.values(group.states)), ...lines(group.lines)]),
    ...gpus.map(({ busy, communication, unknown, kernels, copies }) => [
      ...states([busy, communication, unknown]),
      ...[...kernels, ...copies].map(({ name, total }) => [`${name} `, total]),
      ...lines(kernels.flatMap((kernel) => kernel.lines)),
    ]),
  ].map((rows) => rows.map(([label, share]) => [label, tenthsOf(share)]));
}

const inOrder = (rows) =>
  rows.sort(([a, x], [b, y]) => a.localeCompare(b) || x[0] - y[0] || x[1] - y[1]);

async function assertFiguresAre(page, json) {
  assert.deepEqual((await figuresOn(page)).map(inOrder), figuresIn(json).map(inOrder));
}

/**
 * A selection has the command's shares to within `error`, and intervals that hold the command's and
 * are at most `wider` on each side. Both are in tenths of a percent.
 */
async function assertFiguresAreNear(page, json, { error = 0, wider = 0 }) {
  const [shown, expected] = [await figuresOn(page), figuresIn(json)];
  assert.equal(shown.length, expected.length);
  expected.map(inOrder).forEach((rows, section) => {
    assert.deepEqual(
      inOrder(shown[section]).map(([label]) => label),
      rows.map(([label]) => label),
    );
    rows.forEach(([label, [share, low, high]], i) => {
      const [ours, ourLow, ourHigh] = shown[section][i][1];
      const what = `${label}: ${shown[section][i][1]} against ${[share, low, high]}`;
      assert.ok(Math.abs(ours - share) <= error, what);
      for (const excess of [low - ourLow, ourHigh - high])
        assert.ok(excess >= -error && excess <= wider + error, what);
    });
  });
}

async function typeRange(page, from, to) {
  await page.click("#whole");
  await page.fill("#to", to);
  await page.fill("#from", from);
  await page.keyboard.press("Enter");
  return ["--from", await page.inputValue("#from"), "--to", await page.inputValue("#to")];
}

async function dragOver(page, from, to) {
  await page.locator("#plot").scrollIntoViewIfNeeded();
  const { x, y, width } = await page.locator("#plot").boundingBox();
  await page.mouse.move(x + from * width, y + 10);
  await page.mouse.down();
  await page.mouse.move(x + to * width, y + 10, { steps: 3 });
  await page.mouse.up();
  return ["--from", await page.inputValue("#from"), "--to", await page.inputValue("#to")];
}

const widthOf = async (locator) => (await locator.boundingBox()).width;

test("the table has the report's intervals, in figures and drawn", () =>
  withPage(real, async (page) => {
    const json = report(real);
    assert.deepEqual(await page.locator("#verdict li").allTextContents(), json.verdict.text);
    const gauge = await page.locator("#lines .gauge").first().boundingBox();
    const whisker = await page.locator("#lines .whisker").first().boundingBox();
    const { low, high } = json.groups[0].lines[0].total;
    assert.ok(Math.abs(whisker.x - gauge.x - low * gauge.width) < 1);
    assert.ok(Math.abs(whisker.width - (high - low) * gauge.width) < 1);
    await assertFiguresAre(page, json);
  }));

test("a click on a line shows its source, with a kernel's stalls", () =>
  withPage(real, async (page) => {
    assert.match(await page.textContent("#source .chosen"), /50\.6% .*66.*4000000/);
    await page.locator("#lines").getByRole("button", { name: "gpu_phases.cu:32" }).click();
    assert.match(await page.textContent("#source .chosen"), /18\.4% .*32.*3 \* rounds/);
    assert.match(
      await page.textContent("#source"),
      /35\.3% .* of the line: .*\(math_pipe_throttle\)/,
    );
    assert.match(await page.textContent("#source-about"), /shares of wall time/);
    await picture(page, "light");
  }));

test("dragging over the timeline recomputes the table", () =>
  withPage(real, async (page) => {
    const range = await dragOver(page, 0.6, 0.2);
    const json = report(real, ...range);
    assert.match(
      await page.textContent("#summary"),
      new RegExp(`^${json.samples} of 1000 samples`),
    );
    await picture(page, "range");
    // The page divides kernels as the whole run does, and the command as the range's batches do.
    const withoutKernelLines = ([host, gpu]) =>
      [host, gpu.filter(([label]) => !/:\d+$/.test(label))].map(inOrder);
    const shown = await figuresOn(page);
    assert.deepEqual(withoutKernelLines(shown), withoutKernelLines(figuresIn(json)));
    const [{ lines }] = report(real).gpus[0].kernels;
    const [, [share]] = shown[1].find(([label]) => label.endsWith(`:${lines[0].line}`));
    const kernel = json.gpus[0].kernels[0].total;
    assert.equal(share, Math.round(1000 * kernel.fraction * lines[0].in_kernel.fraction));
    await page.click("#whole");
    await assertFiguresAre(page, report(real));
    assert.deepEqual(await typeRange(page, "1.02", "1.03"), ["--from", "1", "--to", "1.05"]);
  }));

for (const versions of [[2], [3], [4], [3, 4], [1, 2], [1, 2, 3, 4]]) {
  const profiles = versions.map((version) => inSource(`tests/data/format-${version}.db`));
  test(`the page of formats ${versions} has the figures of the JSON`, () =>
    withPage(profiles, async (page) => assertFiguresAre(page, report(profiles))));
}

test("a range of merged profiles counts from each one's start, and weighs each by its time", () => {
  const profiles = [real, altered("sparse")];
  return withPage(profiles, async (page) => {
    await assertFiguresAre(page, report(profiles));
    const json = report(profiles, ...(await typeRange(page, "0.5", "4")));
    assert.match(await page.textContent("#summary"), new RegExp(`^${json.samples} of 1250`));
    await assertFiguresAreNear(page, json, { error: 10, wider: 30 });
    await picture(page, "merged");
  });
});

test("the flame graph runs from host lines into kernels, zooms and is searched", () =>
  withPage(real, async (page) => {
    const frame = (name) => page.locator("#flame").getByRole("button", { name }).first();
    const whole = await widthOf(page.locator("#flame"));
    assert.ok(Math.abs((await widthOf(frame("[GPU] fill_chip"))) - (0.247 * whole) / 2) < 1);
    await page.locator("#flame").getByText("[GPU] fill_chip").last().click();
    assert.equal(await widthOf(frame("[GPU] fill_chip")), whole);
    assert.equal(await widthOf(frame("main gpu_phases.cu:98")), whole);
    await frame("fill_chip gpu_phases.cu:34").hover();
    assert.match(
      await page.textContent("#detail"),
      /^6\.3% \[5\.6, 7\.0\] of its time in main thread/,
    );
    await frame("fill_chip gpu_phases.cu:34").click();
    assert.match(await page.textContent("#source .chosen"), /6\.3% .*34/);
    await page.click("#unzoom");
    await page.fill("#search", "PREPARE");
    assert.deepEqual(await page.locator("#flame .match").allTextContents(), [
      "prepare_on_host gpu_phases.cu:66",
    ]);
    assert.equal(await page.textContent("#matches"), "1 frame matches");
  }));

test("the keyboard alone selects a range, opens source and moves in the flame graph", () =>
  withPage(real, async (page) => {
    const focused = () =>
      page.evaluate(() => document.activeElement.id || document.activeElement.textContent);
    const tabTo = async (wanted) => {
      for (let i = 0; i < 50 && (await focused()) !== wanted; i++) await page.keyboard.press("Tab");
      assert.equal(await focused(), wanted);
    };
    await tabTo("from");
    for (const key of ["1", "Tab", "3", "Enter"]) await page.keyboard.press(key);
    assert.match(await page.textContent("#summary"), /^373 of 1000/);
    await tabTo("gpu_phases.cu:98");
    await page.keyboard.press("Enter");
    assert.match(await page.textContent("#source .chosen"), /cudaDeviceSynchronize/);
    await tabTo("main thread");
    for (const key of ["ArrowRight", "ArrowDown", "Enter"]) await page.keyboard.press(key);
    assert.equal(await focused(), "[GPU] fill_chip");
    assert.equal(await widthOf(page.locator(":focus")), await widthOf(page.locator("#flame")));
    await page.keyboard.press("Escape");
    assert.equal(await focused(), "GPU 0 (NVIDIA H200)");
    assert.equal(await page.locator("#flame").getByText("main thread").count(), 1);
  }));

test("it follows a dark system, and can be switched", () =>
  withPage(
    real,
    async (page) => {
      const paper = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
      assert.equal(await paper(), "rgb(20, 24, 29)");
      await picture(page, "dark");
      await page.click("#theme");
      assert.equal(await paper(), "rgb(255, 255, 255)");
    },
    { colorScheme: "dark" },
  ));

test("names and source stay text", () =>
  withPage(altered("hostile"), async (page) => {
    await page.locator("#flame").getByText("</script><script>window.hacked").click();
    assert.match(await page.textContent("#source .chosen"), /-1\+<img src=x onerror/);
    assert.match(await page.textContent("#lines"), /;"@DATA@"/);
    assert.deepEqual(
      await page.evaluate(() => [window.hacked, document.images.length, document.scripts.length]),
      [undefined, 0, 2],
    );
  }));

test("100,000 samples of threads in step, some of them late, give the report's intervals", async (t) => {
  const profile = altered("large");
  await withPage(profile, async (page) => {
    const milliseconds = await page.evaluate(
      () =>
        new Promise((done) =>
          requestAnimationFrame(() => setTimeout(() => done(performance.now()))),
        ),
    );
    t.diagnostic(`first drawn after ${Math.round(milliseconds)} ms`);
    await picture(page, "large");
    await assertFiguresAre(page, report(profile));
    for (const [from, to] of [
      [0.02, 0.19],
      [0.25, 0.4],
    ]) {
      const range = await dragOver(page, from, to);
      // The 0.2% that were missed widen the page's intervals even where the command leaves them.
      const late = from < 0.2;
      await assertFiguresAreNear(page, report(profile, ...range), { wider: late ? 24 : 3 });
      assert.match(await page.textContent("#summary"), late ? /by up to 2\.\d/ : /by up to 0\.2/);
    }
  });
});
