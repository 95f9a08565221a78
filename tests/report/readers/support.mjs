// Profiles to read, and the command under test, which $STACKPOLL names.
import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const inSource = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));

const folder = mkdtempSync(join(tmpdir(), "stackpoll-"));
process.on("exit", () => rmSync(folder, { recursive: true }));
export const scratch = (name) => join(folder, name);

export const run = (command, args, options = {}) =>
  execFileSync(command, args, { encoding: "utf8", maxBuffer: 1 << 30, stdio: "pipe", ...options });

/** A real recording on a GPU. */
export const real = inSource("tests/data/format-1.db");

/** A copy of it that NAME.sql has changed. */
export function altered(name) {
  const path = scratch(`${name}.db`);
  copyFileSync(real, path);
  chmodSync(path, 0o644);
  run("sqlite3", ["-bail", path], { input: readFileSync(new URL(`${name}.sql`, import.meta.url)) });
  return path;
}

/** Here and below, `profile` is a path, or a list of them to merge. */
export const report = (profile, ...options) =>
  JSON.parse(run(process.env.STACKPOLL, ["report", profile, "-f", "json", ...options].flat()));

/** Writes the format by its extension, and returns the file's path. */
export function exported(profile, format, ...options) {
  const path = scratch(`out.${format}`);
  run(process.env.STACKPOLL, ["report", profile, "-o", path, ...options].flat());
  return path;
}
