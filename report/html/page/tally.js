// Counts a thread group's samples for many rows at once.
"use strict";

/** @typedef {{first: number, end: number, estimator: Estimator}} Span Of instants. */

/** Numbers all that a sample can count for. */
class Counters {
  /** @param {Data} data */
  constructor({ stacks, places, paths }) {
    // Stack i has counter i. These are the first of each place's total, and of its self.
    this.line = stacks.length;
    this.self = this.line + places.length;
    this.size = this.self + places.length;
    /** @type {Map<string, number>} */
    this.states = new Map();
    /** @type {Map<string, {stack: number, id: number, counter: number}>} */
    this.waits = new Map();

    const lastPathOfPlace = new Int32Array(places.length).fill(-1);
    /** For each path, its counters, once each. */
    this.ofPath = paths.map(({ stack, state, waits }, path) => {
      const counters = [this.states.get(state) ?? this.size++];
      this.states.set(state, counters[0]);
      for (const id of waits) {
        const wait = this.waits.get(`${stack} ${id}`) ?? { stack, id, counter: this.size++ };
        this.waits.set(`${stack} ${id}`, wait);
        counters.push(wait.counter);
      }
      if (stack >= 0) counters.push(this.self + stacks[stack][1]);
      for (let at = stack; at >= 0; at = stacks[at][0]) {
        const place = stacks[at][1];
        counters.push(at);
        if (lastPathOfPlace[place] !== path) counters.push(this.line + place);
        lastPathOfPlace[place] = path;
      }
      return counters;
    });
  }
}

/**
 * Σk² for each counter. A count that changes by c at instant t changes the sum by −(2kc + 1)t, once
 * all runs have ended, so nothing need be done at the instants in between.
 * @param {Int32Array} runs Triples, as in a group.
 * @param {Counters} counters
 * @param {number} instants
 * @returns {Float64Array}
 */
function sumsOfSquares(runs, { ofPath, size }, instants) {
  // Event 2i begins run i and event 2i + 1 ends it. Those at one instant form a list.
  const head = new Int32Array(instants + 1).fill(-1);
  const next = new Int32Array((2 * runs.length) / 3);
  for (let event = 0; event < next.length; event++) {
    const at = 3 * (event >> 1);
    const instant = runs[at] + (event % 2) * runs[at + 1];
    next[event] = head[instant];
    head[instant] = event;
  }
  const [now, squares] = [new Int32Array(size), new Float64Array(size)];
  for (let instant = 0; instant <= instants; instant++) {
    for (let event = head[instant]; event >= 0; event = next[event]) {
      const change = event % 2 === 0 ? 1 : -1;
      const counters = ofPath[runs[3 * (event >> 1) + 2]];
      for (let i = 0; i < counters.length; i++) {
        squares[counters[i]] -= (2 * now[counters[i]] * change + 1) * instant;
        now[counters[i]] += change;
      }
    }
  }
  return squares;
}

/**
 * @param {Group} group
 * @param {Counters} counters
 * @param {Span} span
 * @returns {(counter: number) => Share | undefined} Nothing for a counter without hits.
 */
function tallyGroup(group, counters, { first, end, estimator }) {
  const room = new Int32Array(group.runs.length);
  let size = 0;
  const change = new Int32Array(end - first + 1);
  for (let i = 0; i < group.runs.length; i += 3) {
    const from = Math.max(group.runs[i], first) - first;
    const to = Math.min(group.runs[i] + group.runs[i + 1], end) - first;
    if (from >= to) continue;
    room[size++] = from;
    room[size++] = to - from;
    room[size++] = group.runs[i + 2];
    change[from]++;
    change[to]--;
  }
  const runs = room.subarray(0, size);
  const trials = { count: 0, m: 0, mm: 0 };
  const threadsBefore = new Float64Array(change.length);
  for (let instant = 0, threads = 0; instant < change.length; instant++) {
    threadsBefore[instant] = trials.m;
    threads += change[instant];
    trials.count += threads > 0 ? 1 : 0;
    trials.m += threads;
    trials.mm += threads * threads;
  }

  const [pathK, pathKm] = [0, 1].map(() => new Float64Array(counters.ofPath.length));
  for (let i = 0; i < runs.length; i += 3) {
    pathK[runs[i + 2]] += runs[i + 1];
    pathKm[runs[i + 2]] += threadsBefore[runs[i] + runs[i + 1]] - threadsBefore[runs[i]];
  }
  const [k, km] = [0, 1].map(() => new Float64Array(counters.size));
  counters.ofPath.forEach((list, path) => {
    for (const counter of pathK[path] > 0 ? list : []) {
      k[counter] += pathK[path];
      km[counter] += pathKm[path];
    }
  });
  const kk = trials.mm === trials.m ? k : sumsOfSquares(runs, counters, end - first);
  return (i) =>
    k[i] > 0 ? estimator.ofThreads({ k: k[i], kk: kk[i], km: km[i] }, trials) : undefined;
}
