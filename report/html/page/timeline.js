// Thread states and GPU activity over time, and the choice of a range.
"use strict";

class Timeline {
  /**
   * @param {Data} data
   * @param {(range: Buckets | null) => void} onSelect Gets null for the whole run.
   */
  constructor(data, onSelect) {
    this.data = data;
    this.onSelect = onSelect;
    this.beginNs = data.edgesNs[0];
    this.endNs = data.edgesNs[data.samples.length];
    byId("lanes").replaceChildren(...data.sections.map(({ name }) => make("div", "", name)));
    const ticks = [0, 1, 2, 3, 4].map(
      (i) => `${Number((this.timeAt(i / 4) / 1e9).toPrecision(3))} s`,
    );
    byId("axis").replaceChildren(...ticks.map((tick) => make("span", "", tick)));
    const colours = new Map(
      data.sections.flatMap(({ bands, series }) =>
        bands
          .filter((band) => series[band.series].length > 0)
          .map((band) => [band.name, band.colour]),
      ),
    );
    byId("legend").replaceChildren(
      ...[...colours].map(([name, colour]) =>
        make("li", "", paint(make("span", "swatch"), colour), name),
      ),
    );
    byId("whole").onclick = () => this.selectAll();
    byId("from").onchange = byId("to").onchange = () =>
      this.select(
        1e9 * Number(inputById("from").value),
        1e9 * Number(inputById("to").value) || this.endNs,
      );
    byId("plot").onpointerdown = (event) => this.drag(event);
  }

  /**
   * @param {number} fraction
   * @returns {number}
   */
  timeAt(fraction) {
    return this.beginNs + fraction * (this.endNs - this.beginNs);
  }

  /**
   * @param {number} edge
   * @returns {number}
   */
  fractionAt(edge) {
    return (this.data.edgesNs[edge] - this.beginNs) / (this.endNs - this.beginNs);
  }

  /** @param {PointerEvent} down */
  drag(down) {
    const plot = byId("plot");
    const { left, width } = plot.getBoundingClientRect();
    /** @type {(event: PointerEvent) => number} */
    const timeOf = ({ clientX }) => this.timeAt((clientX - left) / width);
    plot.setPointerCapture(down.pointerId);
    plot.onpointermove = (move) => this.mark(timeOf(down), timeOf(move));
    plot.onpointerup = plot.onpointercancel = (up) => {
      plot.onpointermove = plot.onpointerup = plot.onpointercancel = null;
      if (up.type !== "pointerup" || Math.abs(up.clientX - down.clientX) < 3) this.selectAll();
      else this.select(timeOf(down), timeOf(up));
    };
  }

  /**
   * @param {number} a A time.
   * @param {number} b Another.
   * @returns {Buckets} Those between the edges that are nearest to the two, and at least one.
   */
  mark(a, b) {
    const { edgesNs, samples } = this.data;
    const [from, to] = [Math.min(a, b), Math.max(a, b)].map((ns) => {
      const distances = edgesNs.map((edge) => Math.abs(edge - Math.min(ns, this.endNs)));
      return distances.indexOf(Math.min(...distances));
    });
    const first = Math.min(from, samples.length - 1);
    const end = Math.max(to, first + 1);
    byId("range").hidden = end - first === samples.length;
    placeAt(byId("range"), this.fractionAt(first), this.fractionAt(end) - this.fractionAt(first));
    return { first, end };
  }

  selectAll() {
    this.select(this.beginNs, this.endNs);
  }

  /**
   * @param {number} a
   * @param {number} b
   */
  select(a, b) {
    const { edgesNs, samples } = this.data;
    const range = this.mark(a, b);
    const fields = {
      from: Math.floor(edgesNs[range.first] / 1e6) / 1e3,
      to: Math.ceil(edgesNs[range.end] / 1e6) / 1e3,
    };
    // Writing to a field would move the caret of someone who has just tabbed into it.
    for (const [id, seconds] of Object.entries(fields)) {
      if (inputById(id).valueAsNumber !== seconds) inputById(id).valueAsNumber = seconds;
    }
    this.onSelect(range.end - range.first === samples.length ? null : range);
  }

  draw() {
    const [laneHeight, samplesPerColumn] = [30, 6];
    const { sections, samples } = this.data;
    const plot = byId("plot");
    const canvas = /** @type {HTMLCanvasElement} */ (plot.firstElementChild);
    canvas.width = plot.clientWidth;
    canvas.height = sections.length * laneHeight;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const style = getComputedStyle(plot);
    const mean = sumOver(samples, { first: 0, end: samples.length }) / samples.length;
    const step = Math.ceil(samplesPerColumn / mean);
    for (let first = 0; first < samples.length; first += step) {
      const column = { first, end: Math.min(first + step, samples.length) };
      const [left, right] = [column.first, column.end].map((edge) =>
        Math.round(canvas.width * this.fractionAt(edge)),
      );
      sections.forEach((section, lane) => {
        const total = sumSeries(section, 0, column).k;
        let top = (lane + 1) * laneHeight - 2;
        for (const { colour, series } of total > 0 ? section.bands : []) {
          const height = ((laneHeight - 2) * sumSeries(section, series, column).k) / total;
          pen.fillStyle = style.getPropertyValue(`--${colour}`);
          pen.fillRect(left, (top -= height), right - left, height);
        }
      });
    }
  }
}
