// Each export is read by a program that we did not write, whose totals must be the report's.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import Ajv from "ajv";

import { altered, exported, real, report, run } from "./support.mjs";

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const integer = (text) => Number(text.replaceAll(",", ""));
// eslint-disable-next-line no-control-regex
const printable = (text) => text.replace(/[\x00-\x1f]/g, "\uFFFD");

/** What the JSON report says, in samples. */
function expectations(profile) {
  const { groups, gpus } = report(profile, "--all-frames");
  const main = groups.find((group) => group.main);
  // Some readers add up the functions of one name in several modules.
  const isUnique = (name) => main.functions.filter((row) => row.function === name).length === 1;
  const named = main.functions.filter(
    (row) => row.function && isUnique(row.function) && row.total.hits >= 5,
  );
  assert.ok(named.length >= 6);
  const operations = [...gpus[0].kernels, ...gpus[0].copies].filter(({ total }) => total.hits > 0);
  const waits = main.lines.find(
    ({ function: name }) => name === "_start" || name?.startsWith("(1)"),
  ).waits_for;
  return {
    host: sum(groups.filter(({ idle }) => !idle).map((group) => group.thread_samples)),
    gpu: sum(operations.map(({ total }) => total.hits)),
    functions: new Map(named.map((row) => [printable(row.function), row.total.hits])),
    waitedFor: new Map(waits.map(({ name, share }) => [`[GPU] ${name}`, share.hits])),
    kernels: new Map(operations.map(({ name, total }) => [`[GPU] ${name}`, total.hits])),
  };
}

function assertTotals(totalOf, ...expected) {
  for (const [name, hits] of expected.flatMap((map) => [...map]))
    assert.equal(totalOf(name), hits, name);
}

for (const [kind, profile] of [
  ["real", real],
  ["hostile", altered("hostile")],
]) {
  const { host, gpu, functions, waitedFor, kernels } = expectations(profile);

  test(`go tool pprof reads a ${kind} profile`, () => {
    const path = exported(profile, "pprof");
    const top = (...options) => {
      const text = run("go", [
        "tool",
        "pprof",
        "-top",
        "-nodefraction=0",
        "-nodecount=9999",
        ...options,
        path,
      ]);
      const rows = [...text.matchAll(/^ *\d+ +\S+% +\S+% +(\d+) +\S+% {2}(.*)$/gm)];
      return {
        total: integer(text.match(/of (\d+) total/)[1]),
        rows: new Map(rows.map(([, hits, name]) => [name, Number(hits)])),
      };
    };
    const samples = top();
    assert.equal(samples.total, host);
    assertTotals((name) => samples.rows.get(name), functions, waitedFor);
    const timeline = top("-sample_index=gpu_samples");
    assert.equal(timeline.total, gpu);
    assertTotals((name) => timeline.rows.get(name), kernels);

    const { rows } = top("-lines", "-sample_index=gpu_samples");
    const kernel = report(profile).gpus[0].kernels[0];
    const hits = [...rows].find(
      ([name]) =>
        name.startsWith(`[GPU] ${kernel.name}`) && name.endsWith(`:${kernel.lines[0].line}`),
    )[1];
    assert.ok(Math.abs(hits - kernel.total.hits * kernel.lines[0].in_kernel.fraction) <= 2);
  });

  test(`flamegraph.pl reads a ${kind} profile`, () => {
    const script = process.env.FLAMEGRAPH ?? "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";
    const svg = run("perl", [script, "--minwidth=0", exported(profile, "folded")]);
    // It writes names as XML, in either of two ways.
    const plain = (name) => name.replace(/&(lt|gt|quot|amp);|[^A-Za-z0-9]/g, "");
    const boxes = [...svg.matchAll(/<title>(.*?) \(([\d,]+) samples/g)].map(([, name, hits]) => [
      plain(name),
      integer(hits),
    ]);
    const totalOf = (name) =>
      sum(boxes.filter(([box]) => box === plain(name)).map(([, hits]) => hits));
    assert.equal(totalOf("all"), host + gpu);
    assertTotals(
      totalOf,
      functions,
      new Map([...kernels].map(([name, hits]) => [name, hits + (waitedFor.get(name) ?? 0)])),
    );
  });

  test(`speedscope's schema accepts a ${kind} profile`, () => {
    const schema = JSON.parse(
      readFileSync(
        new URL("node_modules/speedscope/dist/release/file-format-schema.json", import.meta.url),
      ),
    );
    const file = JSON.parse(readFileSync(exported(profile, "speedscope")));
    const ajv = new Ajv({ strict: false });
    assert.ok(ajv.validate(schema, file), ajv.errorsText());
    const totalIn =
      ({ samples, weights }) =>
      (name) =>
        sum(
          weights.filter((_, i) =>
            samples[i].some((frame) => file.shared.frames[frame].name === name),
          ),
        );
    assert.deepEqual(
      file.profiles.map(({ weights }) => sum(weights)),
      [host, gpu],
    );
    assertTotals(totalIn(file.profiles[0]), functions, waitedFor);
    assertTotals(totalIn(file.profiles[1]), kernels);
  });

  test(`callgrind_annotate reads a ${kind} profile`, () => {
    const text = run("callgrind_annotate", [
      "--inclusive=yes",
      "--threshold=100",
      "--auto=no",
      "--show-percs=no",
      exported(profile, "callgrind"),
    ]);
    const rows = [...text.matchAll(/^ *([\d,.]+) +([\d,.]+) +(.*)$/gm)].map(([, a, b, name]) => ({
      name,
      costs: [integer(a) || 0, integer(b) || 0],
    }));
    assert.deepEqual(rows.find(({ name }) => name.startsWith("PROGRAM TOTALS")).costs, [host, gpu]);
    const totalIn = (event) => (name) =>
      sum(
        rows
          .filter((row) => row.name.endsWith(`:${name}`) || row.name.includes(`:${name} [`))
          .map(({ costs }) => costs[event]),
      );
    assertTotals(totalIn(0), functions, waitedFor);
    assertTotals(totalIn(1), kernels);
  });

  test(`Python's csv module reads a ${kind} profile`, () => {
    const script =
      "import csv, json, sys; print(json.dumps(list(csv.DictReader(open(sys.argv[1], newline='', encoding='utf-8'), strict=True))))";
    const rows = JSON.parse(run("python3", ["-c", script, exported(profile, "csv")]));
    for (const cell of rows.flatMap(Object.values)) assert.doesNotMatch(cell, /^\s*[=+@-]/);
    const json = report(profile);
    const numbers = ({ fraction, low, high }) => [fraction, low, high].map(Number);
    const column = (type, measure) =>
      rows.filter((row) => row.kind === type && row.measure === measure).map(numbers);
    const lines = json.groups.flatMap((group) => group.lines);
    assert.deepEqual(
      column("line", "total"),
      lines.map(({ total }) => numbers(total)),
    );
    assert.deepEqual(
      column("function", "self"),
      json.groups.flatMap((group) => group.functions).map(({ self }) => numbers(self)),
    );
    assert.deepEqual(
      column("kernel_line", "total"),
      json.gpus[0].kernels.flatMap((kernel) => kernel.lines).map(({ total }) => numbers(total)),
    );
    assert.equal(
      rows.find((row) => row.kind === "line").function.replace(/^'/, ""),
      printable(lines[0].function),
    );
  });
}
