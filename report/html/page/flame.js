// The flame graph, with callers on top. Each thread group and GPU gets the same width, which stands
// for all of its own time.
"use strict";

/** @typedef {{frame: Frame, depth: number, left: number, width: number}} Box */

class FlameGraph {
  /** @param {(frame: Frame) => void} onChoose */
  constructor(onChoose) {
    this.onChoose = onChoose;
    /** @type {Frame[]} */
    this.roots = [];
    /** @type {Frame | null} */
    this.zoomed = null;
    /** @type {Map<Element | null, Box>} */
    this.boxes = new Map();
    byId("unzoom").onclick = () => this.zoom(null);
    byId("search").oninput = () => this.draw();
    byId("flame").onkeydown = (event) => this.onKey(event);
  }

  /** @param {Section[]} sections */
  show(sections) {
    this.roots = sections.flatMap(({ root }) => root ?? []);
    const key = this.zoomed?.key;
    this.zoom(allFrames(this.roots).find((frame) => frame.key === key) ?? null);
  }

  /** @param {Frame | null} frame */
  zoom(frame) {
    this.zoomed = frame;
    this.draw();
    byId("detail").textContent =
      "Click or Enter zooms in, Escape zooms out, and the arrow keys move.";
  }

  /** @returns {Box[]} */
  layOut() {
    /** @type {Frame[]} */
    const above = [];
    for (let frame = this.zoomed?.parent; frame; frame = frame.parent) above.unshift(frame);
    const tops = this.zoomed ? [this.zoomed] : this.roots;
    const boxes = tops.map((frame, i) => ({
      frame,
      depth: above.length,
      left: i / tops.length,
      width: 1 / tops.length,
    }));
    const narrowest = 4 / innerWidth;
    for (const { frame, depth, left, width } of boxes) {
      // Kernels that overlap can add up to more than the line that waits for them.
      const whole = Math.max(
        frame.share.fraction,
        frame.children.reduce((sum, { share }) => sum + share.fraction, 0),
      );
      let at = left;
      for (const child of frame.children.sort((a, b) => b.share.fraction - a.share.fraction)) {
        const part = (width * child.share.fraction) / whole;
        if (part >= narrowest)
          boxes.push({ frame: child, depth: depth + 1, left: at, width: part });
        at += part;
      }
    }
    return [...above.map((frame, depth) => ({ frame, depth, left: 0, width: 1 })), ...boxes];
  }

  draw() {
    const rowHeight = 22;
    const sought = inputById("search").value.toLowerCase();
    /** @type {(frame: Frame) => boolean} */
    const matches = ({ wholeName }) => sought !== "" && wholeName.toLowerCase().includes(sought);
    const found = sought ? allFrames(this.roots).filter(matches).length : 0;
    byId("matches").textContent = sought
      ? `${found} ${found === 1 ? "frame matches" : "frames match"}`
      : "";

    const canvas = make("div", "frames");
    this.boxes.clear();
    let rows = 0;
    for (const box of this.layOut()) {
      const { frame } = box;
      const label = box.width > 0.02 ? frame.name : "";
      const button = paint(
        make("button", matches(frame) ? "frame match" : "frame", label),
        frame.colour,
      );
      button.ariaLabel = frame.name;
      placeAt(button, box.left, box.width);
      button.style.top = `${box.depth * rowHeight}px`;
      button.tabIndex = frame === (this.zoomed ?? this.roots[0]) ? 0 : -1;
      button.onfocus = button.onmouseenter = () => FlameGraph.describe(frame);
      button.onclick = () => {
        this.zoom(frame);
        this.focus(frame);
        this.onChoose(frame);
      };
      this.boxes.set(canvas.appendChild(button), box);
      rows = Math.max(rows, box.depth + 1);
    }
    canvas.style.height = `${rows * rowHeight}px`;
    byId("flame").replaceChildren(canvas);
  }

  /** @param {Frame} frame */
  static describe({ wholeName, share, section, parent }) {
    byId("detail").textContent = parent
      ? `${formatShare(share)} of ${section.denominator} in ${section.name}: ${wholeName}`
      : `${section.name}: all of ${section.denominator}`;
  }

  /** @param {Frame | null | undefined} frame */
  focus(frame) {
    for (const [button, box] of this.boxes) {
      if (box.frame === frame && button instanceof HTMLElement) button.focus();
    }
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const here = this.boxes.get(document.activeElement);
    if (!here) return;
    const row = [...this.boxes.values()].filter(({ depth }) => depth === here.depth);
    /** @type {Record<string, Frame | null | undefined>} */
    const moves = {
      ArrowUp: here.frame.parent,
      ArrowDown: [...this.boxes.values()].find(({ frame }) => frame.parent === here.frame)?.frame,
      ArrowLeft: row[row.indexOf(here) - 1]?.frame,
      ArrowRight: row[row.indexOf(here) + 1]?.frame,
      Escape: here.frame.section.root,
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    if (event.key === "Escape") this.zoom(null);
    this.focus(moves[event.key]);
  }
}
