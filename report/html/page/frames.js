// Builds the trees that the flame graph draws.
"use strict";

/**
 * @param {string} key
 * @param {string} name
 * @param {string} denominator
 * @returns {Frame} The root of an empty section.
 */
function newSection(key, name, denominator) {
  /** @type {Section} */
  const section = { name, denominator, states: [], rows: [], root: null };
  const share = { fraction: 1, low: 1, high: 1, n: 0 };
  section.root = {
    key,
    place: null,
    name,
    wholeName: name,
    colour: "unknown",
    share,
    section,
    parent: null,
    children: [],
  };
  return section.root;
}

/**
 * @param {Frame} parent
 * @param {Omit<Frame, "section" | "parent" | "children">} fields
 * @returns {Frame}
 */
function addFrame(parent, fields) {
  const frame = { ...fields, section: parent.section, parent, children: [] };
  parent.children.push(frame);
  return frame;
}

/**
 * @param {Frame} parent
 * @param {string} key
 * @param {Place} place
 * @param {string} colour
 * @param {Share} share
 * @returns {Frame}
 */
function addLine(parent, key, place, colour, share) {
  const [name, wholeName] = [place.name, place.function].map((text) =>
    `${text} ${place.location}`.trim(),
  );
  return addFrame(parent, { key, place, name, wholeName, colour, share });
}

/**
 * Stacks can be too deep for recursion.
 * @param {Frame[]} roots
 * @returns {Frame[]}
 */
function allFrames(roots) {
  const frames = [...roots];
  for (const frame of frames) for (const child of frame.children) frames.push(child);
  return frames;
}
