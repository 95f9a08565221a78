// What the table, the source and the flame graph show for one range of time.
"use strict";

/**
 * @param {Data} data
 * @param {Buckets | null} range Null for the whole run, whose figures are the report's own.
 * @returns {Section[]}
 */
function sectionsFor({ sections, places, z }, range) {
  return sections
    .map((data, i) => {
      /** @type {(figure: Figure) => Share | null} */
      const shareOf = range ? sharesOver(data, range, z) : ({ whole }) => unpackShare(whole);
      /** @type {Section} */
      const section = {
        name: data.name,
        denominator: data.denominator,
        states: data.states.flatMap((state) => {
          const share = shareOf(state);
          return share ? [{ name: state.name, share }] : [];
        }),
        rows: rowsOf(data, places, shareOf),
        root: null,
      };
      section.root = flameOf(section, String(i), data.nodes, places, shareOf);
      return section;
    })
    .filter(({ states }) => states.length > 0);
}

/**
 * @param {SectionData} data
 * @param {Place[]} places
 * @param {(figure: Figure) => Share | null} shareOf
 * @returns {Row[]} The largest first, with a kernel's lines after it.
 */
function rowsOf(data, places, shareOf) {
  /** @type {Row[][]} */
  const blocks = [];
  for (const figure of data.rows) {
    const share = shareOf(figure);
    if (!share) continue;
    const kernel = figure.kernel === undefined ? null : places[figure.kernel];
    if (!kernel) blocks.push([]);
    blocks[blocks.length - 1].push({
      figure,
      place: places[figure.place],
      kernel,
      share,
      waits: [],
    });
  }
  return blocks.sort(([a], [b]) => b.share.fraction - a.share.fraction).flat();
}
