// The intervals of analysis/stats/intervals.cc and the lateness rule of analysis/stats/lateness.cc, which the tests
// hold these to.
"use strict";

/** @typedef {{k: number, kk: number, km: number}} Hits */
/** @typedef {{count: number, m: number, mm: number}} Trials */

class Estimator {
  /**
   * @param {number} z
   * @param {number} taken Instants.
   * @param {number} doubtful Those of them that were late or in doubt.
   * @param {number} missed
   */
  constructor(z, taken, doubtful, missed) {
    this.z = z;
    this.doubt = (doubtful + missed) / Math.max(taken + missed, 1);
    const smallest = this.wilson(0.01, taken);
    this.leastDoubt = Math.max(smallest.high - smallest.low, 0.005);
    this.mattered = this.doubt > this.leastDoubt; // Or, later, to a group whose size varies.
  }

  /**
   * @param {number} p
   * @param {number} n
   * @returns {Share}
   */
  wilson(p, n) {
    if (n <= 0) return { fraction: p, low: 0, high: 1, n };
    const zz = (this.z * this.z) / n;
    const margin = this.z * Math.sqrt((p * (1 - p)) / n + zz / (4 * n));
    return {
      fraction: p,
      low: p > 0 ? Math.max((p + zz / 2 - margin) / (1 + zz), 0) : 0,
      high: p < 1 ? Math.min((p + zz / 2 + margin) / (1 + zz), 1) : 1,
      n,
    };
  }

  /**
   * @param {Hits} hits
   * @param {Trials} trials
   * @returns {Share}
   */
  ofThreads({ k, kk, km }, { count, m, mm }) {
    if (m <= 0) return this.wilson(0, 0);
    const p = Math.min(k / m, 1);
    const squares = kk - 2 * p * km + p * p * mm;
    const bySpread = squares > 1e-12 * kk ? (p * (1 - p) * m * m) / squares : Infinity;
    const share = this.wilson(p, Math.min((m * m) / mm, bySpread));
    const crowding = (count * mm) / (m * m);
    const doubt = (this.doubt * crowding) / (1 + this.doubt * (crowding - 1));
    if (doubt <= Math.max(this.leastDoubt, (share.high - share.low) / 2)) return share;
    this.mattered = true;
    return {
      ...share,
      low: Math.max(share.low - doubt, 0),
      high: Math.min(share.high + doubt, 1),
    };
  }

  /**
   * @param {number} k
   * @param {number} n
   * @returns {Share}
   */
  ofInstants(k, n) {
    return this.ofThreads({ k, kk: k, km: k }, { count: n, m: n, mm: n });
  }
}

/**
 * @param {Share} a
 * @param {Share} b
 * @returns {Share}
 */
function product(a, b) {
  const p = a.fraction * b.fraction;
  if (p <= 0) return { fraction: 0, low: 0, high: a.high * b.high, n: a.n };
  /** @type {(x: number, y: number) => number} */
  const distance = (x, y) => Math.hypot(Math.log(x / a.fraction), Math.log(y / b.fraction));
  return {
    fraction: p,
    low: a.low > 0 && b.low > 0 ? p * Math.exp(-distance(a.low, b.low)) : 0,
    high: Math.min(p * Math.exp(distance(a.high, b.high)), 1),
    n: a.n,
  };
}

/**
 * "41.0% [38.0, 44.1]". The bounds are rounded outwards.
 * @param {Share} share
 * @returns {string}
 */
function formatShare({ fraction, low, high }) {
  /** @type {(tenths: number) => string} */
  const percent = (tenths) => (tenths >= 1000 ? "100" : (Math.max(tenths, 0) / 10).toFixed(1));
  const tenths = Math.min(Math.round(fraction * 1000), fraction < 1 - 1e-9 ? 999 : 1000);
  const point = tenths === 0 && fraction > 0 ? "<0.1" : percent(tenths);
  return `${point}% [${percent(Math.floor(low * 1000 + 1e-9))}, ${percent(Math.ceil(high * 1000 - 1e-9))}]`;
}
