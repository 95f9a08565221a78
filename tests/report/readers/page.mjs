// The HTML report in headless Chromium. With $SCREENSHOTS set to a folder, pictures go there.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

import { altered, exported, real, report, run } from "./support.mjs";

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

const formatted = ({ fraction, low, high }) =>
  [Math.round(1000 * fraction), Math.floor(1000 * low + 1e-9), Math.ceil(1000 * high - 1e-9)]
    .map((tenths) => tenths / 10)
    .join(" ");

/** Every line's share and interval in the table must be the one that the command gives. */
async function assertTableIs(page, json) {
  for (const more of await page.getByRole("button", { name: "Show all" }).elementHandles())
    await more.click();
  const tables = await page.$$eval("#lines table", (all) =>
    all.map((table) =>
      [...table.rows]
        .filter((row) => row.cells.length === 4)
        .map(
          (row) =>
            `${row.cells[2].textContent} ${row.cells[0].textContent
              .replace("<0.1", "0")
              .match(/[\d.]+/g)
              .map(Number)
              .join(" ")}`,
        ),
    ),
  );
  const expected = [
    ...json.groups.filter(({ idle }) => !idle).map(({ lines }) => lines),
    ...(json.gpus ?? []).map(({ kernels }) => kernels.flatMap(({ lines }) => lines)),
  ];
  expected.forEach((lines, i) => {
    const rows = lines
      .filter(({ file }) => file)
      .map(({ file, line, total }) => `${file.split("/").pop()}:${line} ${formatted(total)}`);
    assert.ok(rows.length > 0);
    assert.deepEqual(tables[i].sort(), rows.sort());
  });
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
    await assertTableIs(page, json);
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
    const [kernel] = json.gpus[0].kernels;
    const row = page.locator("#lines tr", { has: page.locator("b", { hasText: "fill_chip" }) });
    assert.equal(
      (await row.textContent())
        .match(/[\d.]+/g)
        .map(Number)
        .join(" "),
      formatted(kernel.total),
    );
    await assertTableIs(page, { groups: json.groups });
    await page.click("#whole");
    await assertTableIs(page, report(real));
    await page.fill("#from", "99");
    await page.keyboard.press("Enter");
    assert.match(await page.textContent("#summary"), /^0 of 1000 samples/);
  }));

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
    for (const [from, to] of [
      [0.02, 0.19],
      [0.25, 0.4],
    ]) {
      const range = await dragOver(page, from, to);
      await assertTableIs(page, report(profile, ...range));
      assert.equal(/widened/.test(await page.textContent("#summary")), from < 0.2);
    }
  });
});
