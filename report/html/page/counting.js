// Counts the samples in a range of time.
"use strict";

/**
 * @param {[number, number][]} stretches
 * @param {number} ns
 */
function isWithin(stretches, ns) {
  return stretches.some(([from, until]) => ns >= from && ns < until);
}

class Counting {
  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    this.counters = new Counters(data);
    this.times = new Float64Array(data.gapsUs.length);
    for (let i = 0, time = 0; i < this.times.length; i++)
      this.times[i] = time += 1000 * data.gapsUs[i];
    for (const { runs } of data.groups) {
      for (let i = 3; i < runs.length; i += 3) runs[i] += runs[i - 3];
    }
  }

  /**
   * The number of instants before a time.
   * @param {number} ns
   * @returns {number}
   */
  before(ns) {
    let [low, high] = [0, this.times.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.times[middle] < ns) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /**
   * @param {number} fromNs
   * @param {number} toNs
   * @returns {{samples: number, doubt: number, sections: Section[]}}
   */
  count(fromNs, toNs) {
    const { data } = this;
    const [first, end] = [this.before(fromNs), this.before(toNs)];
    const samples = end - first;
    // As in analysis/window.cc.
    const part = (toNs - fromNs) / (data.endNs - data.beginNs);
    const due = part * (this.times.length + data.missed);
    const shortfall = due - 3 * Math.sqrt(due) - samples;
    const missed = Math.round(Math.min(Math.max(part * data.missed, shortfall), data.missed));
    const doubtful = data.doubtful.filter((instant) => instant >= first && instant < end).length;
    const span = { first, end, estimator: new Estimator(data.z, samples, doubtful, missed) };
    const sections = [
      ...data.groups.map((group, i) => this.ofGroup(group, `t${i}`, span)),
      ...data.gpus.map((gpu, i) => this.ofGpu(gpu, `g${i}`, span)),
    ];
    return {
      samples,
      doubt: span.estimator.mattered ? span.estimator.doubt : 0,
      sections: sections.filter((section) => section.states.length > 0),
    };
  }

  /**
   * @param {Group} group
   * @param {string} key
   * @param {Span} span
   * @returns {Section}
   */
  ofGroup(group, key, span) {
    const { places, stacks, operations } = this.data;
    const denominator =
      group.threads > 1 ? `the combined time of its ${group.threads} threads` : "its time";
    const root = newSection(key, group.name, denominator);
    const { section } = root;
    const { counters } = this;
    const shareOf = tallyGroup(group, counters, span);
    for (const [state, counter] of counters.states) {
      const share = shareOf(counter);
      if (share) section.states.push([state, share]);
    }
    section.states.sort((a, b) => b[1].fraction - a[1].fraction);
    /** @type {Map<number, Row>} */
    const rows = new Map();
    places.forEach((place, i) => {
      const share = shareOf(counters.line + i);
      if (share)
        rows.set(i, { place, operation: null, share, self: shareOf(counters.self + i), waits: [] });
    });
    section.rows = [...rows.values()].sort(
      (a, b) =>
        b.share.fraction - a.share.fraction || (a.self?.fraction ?? 0) - (b.self?.fraction ?? 0),
    );

    const frames = new Map([[-1, root]]);
    stacks.forEach(([caller, place], stack) => {
      const share = shareOf(stack);
      const parent = frames.get(caller);
      if (share && parent)
        frames.set(stack, addLine(parent, `${key}s${stack}`, places[place], "running", share));
    });
    for (const { stack, id, counter } of counters.waits.values()) {
      const share = shareOf(counter);
      if (!share) continue;
      const parent = frames.get(stack) ?? root;
      if (stack >= 0) {
        parent.colour = "waiting";
        rows.get(stacks[stack][1])?.waits?.push(operations[id].name);
      }
      this.addOperation(parent, id, share);
    }
    return section;
  }

  /**
   * @param {Gpu} gpu
   * @param {string} key
   * @param {Span} span
   * @returns {Section}
   */
  ofGpu({ name, activity, knownNs }, key, { first, end, estimator }) {
    const root = newSection(key, name, "wall time");
    const { section } = root;
    const busy = new Uint8Array(end - first);
    /** @type {Map<number, number>} */
    const hits = new Map();
    for (let i = 0; i < activity.length; i += 2) {
      if (activity[i] < first || activity[i] >= end) continue;
      busy[activity[i] - first] = 1;
      hits.set(activity[i + 1], (hits.get(activity[i + 1]) ?? 0) + 1);
    }
    const unknown = busy.filter((is, i) => !is && !isWithin(knownNs, this.times[first + i])).length;
    // Anything may have been running at the unknown instants.
    /** @type {(k: number) => Share} */
    const shareOf = (k) => ({
      ...estimator.ofInstants(k, busy.length),
      high: estimator.ofInstants(k + unknown, busy.length).high,
    });
    const busyInstants = busy.filter(Boolean).length;
    if (busyInstants > 0 || (busy.length > 0 && unknown === 0)) {
      section.states.push(["busy", shareOf(busyInstants)]);
    }
    if (unknown > 0) section.states.push(["unknown", estimator.ofInstants(unknown, busy.length)]);
    for (const [id, k] of [...hits].sort((a, b) => b[1] - a[1])) {
      const operation = this.data.operations[id];
      const share = shareOf(k);
      this.addOperation(root, id, share);
      section.rows.push({ place: null, operation, share });
      for (const { place, share: inKernel, stalls } of operation.lines) {
        section.rows.push({
          place: this.data.places[place],
          operation,
          share: product(share, inKernel),
          inKernel,
          stalls,
        });
      }
    }
    return section;
  }

  /**
   * @param {Frame} parent
   * @param {number} id
   * @param {Share} share
   */
  addOperation(parent, id, share) {
    const { name, function: wholeName, kind, tree } = this.data.operations[id];
    const key = `${parent.key}o${id}`;
    const colour = kind === "copy" ? "copy" : "kernel";
    const path = [
      addFrame(parent, { key, place: null, name: `[GPU] ${name}`, wholeName, colour, share }),
    ];
    tree.forEach(({ place, depth, share: part }, i) => {
      path[depth + 1] = addLine(
        path[depth],
        `${key}k${i}`,
        this.data.places[place],
        colour,
        product(share, part),
      );
    });
  }
}
