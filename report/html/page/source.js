// One file's saved text, with the shares of one thread group or GPU beside it.
"use strict";

class SourceView {
  /** @param {Data} data */
  constructor({ sources }) {
    this.paths = sources.map(({ path }) => path);
    this.texts = sources.map(({ lines }) => new Map(lines));
    /** @type {{section: string, place: Place} | null} */
    this.chosen = null;
  }

  /**
   * @param {Place} place
   * @returns {string}
   */
  textOf({ file, line }) {
    return this.texts[file].get(line) ?? "";
  }

  /**
   * Shows the chosen line with new counts, or else the hottest one.
   * @param {Section[]} sections
   */
  refresh(sections) {
    const kept = sections.find(({ name }) => name === this.chosen?.section);
    if (kept && this.chosen) return this.show(kept, this.chosen.place);
    for (const section of sections) {
      const hottest = section.rows
        .filter(({ place }) => place.line)
        .sort((a, b) => (b.figure.self ?? 0) - (a.figure.self ?? 0))[0];
      if (hottest?.place) return this.show(section, hottest.place);
    }
    byId("source-about").textContent = "No sample here has a source line.";
    byId("source").replaceChildren();
  }

  /**
   * @param {Section} section
   * @param {Place} chosen
   */
  show(section, chosen) {
    this.chosen = { section: section.name, place: chosen };
    const texts = this.texts[chosen.file];
    /** @type {Map<number, Row[]>} */
    const rows = new Map();
    for (const row of section.rows) {
      if (row.place.file === chosen.file)
        rows.set(row.place.line, [...(rows.get(row.place.line) ?? []), row]);
    }
    const table = shareTable("number-column");
    let previous = 0;
    for (const line of [...new Set([...texts.keys(), ...rows.keys()])].sort((a, b) => a - b)) {
      if (line > previous + 1)
        table.append(
          make("tr", "", make("td", ""), make("td", ""), make("td", "share faint", "⋯")),
        );
      previous = line;
      const here = rows.get(line) ?? [];
      for (const row of here.length > 0 ? here : [null]) {
        const gutter = row ? shareCells(row) : [make("td", ""), make("td", "")];
        const text = make("td", "code", texts.get(line) ?? "");
        text.title = text.textContent ?? "";
        table.append(
          make(
            "tr",
            line === chosen.line ? "chosen" : "",
            ...gutter,
            make("td", "share faint", String(line)),
            text,
          ),
        );
        if (row && (line === chosen.line || row.share.fraction >= 0.005 || here.length > 1))
          table.append(...SourceView.notesOn(row, here.length > 1).map(SourceView.note));
      }
    }
    const lack = texts.size > 0 ? "" : " The profile has none of its text.";
    byId("source-about").textContent =
      `${this.paths[chosen.file]}, in ${section.name} (shares of ${section.denominator}).${lack}`;
    const pane = byId("source");
    pane.replaceChildren(table);
    const marked = /** @type {HTMLElement | null} */ (table.querySelector(".chosen"));
    pane.scrollTop = (marked?.offsetTop ?? 0) - pane.clientHeight / 3;
  }

  /**
   * @param {Row} row
   * @param {boolean} shared Whether other rows have the same line.
   * @returns {string[]}
   */
  static notesOn({ place, kernel, figure: { inKernel, stalls = [] } }, shared) {
    const notes = shared ? [`in ${place.name}`] : [];
    if (inKernel)
      notes.push(
        `${formatShare(unpackShare(inKernel))} of the kernel ${kernel?.name}, over the whole recording`,
      );
    for (const { name, words, share } of stalls.filter(
      (stall, i) => i === 0 || unpackShare(stall.share).fraction >= 0.1,
    )) {
      notes.push(
        `${formatShare(unpackShare(share))} of the line: ${words ? `${words} (${name})` : name}`,
      );
    }
    return notes;
  }

  /**
   * @param {string} text
   * @returns {HTMLElement}
   */
  static note(text) {
    const cell = make("td", "note", text);
    cell.colSpan = 4;
    return make("tr", "", cell);
  }
}
