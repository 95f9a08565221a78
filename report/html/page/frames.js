// Builds the trees that the flame graph draws.
"use strict";

/**
 * Also tells the section's rows what they wait for.
 * @param {Section} section
 * @param {string} key
 * @param {NodeData[]} nodes
 * @param {Place[]} places
 * @param {(figure: Figure) => Share | null} shareOf
 * @returns {Frame} The root.
 */
function flameOf(section, key, nodes, places, shareOf) {
  const rows = new Map(section.rows.map((row) => [row.place, row]));
  /** @type {Frame[]} The latest frame at each depth. */
  const path = [
    {
      key,
      place: null,
      name: section.name,
      wholeName: section.name,
      colour: "unknown",
      share: { fraction: 1, low: 1, high: 1 },
      section,
      parent: null,
      children: [],
    },
  ];
  nodes.forEach((node, i) => {
    const share = shareOf(node);
    if (!share) return;
    const [parent, place] = [path[node.depth], places[node.place]];
    if (place.operation && parent.place) {
      parent.colour = "waiting";
      rows.get(parent.place)?.waits.push(place.name);
    }
    path[node.depth + 1] = {
      key: `${key} ${i}`,
      place,
      name: place.operation ? `[GPU] ${place.name}` : `${place.name} ${place.location}`.trim(),
      wholeName: `${place.function} ${place.location}`.trim(),
      colour: place.operation ?? (node.inKernel ? "kernel" : "running"),
      share,
      section,
      parent,
      children: [],
    };
    parent.children.push(path[node.depth + 1]);
  });
  return path[0];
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
