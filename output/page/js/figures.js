// figures.js: which sums the table, the histogram and the flame graph show, and what they cover.
import { showTime } from './format.js';
import { isOffCpu } from './spans.js';

/** @typedef {import('./types.js').Recording} Recording */

// A thread that lacks less than this share of its snapshot hardly distorts the sums.
const NEGLIGIBLE = 0.1;

/** Says so if ring buffers reach back unequally. An idle thread's reaches far back, and a busy
 * one's does not, so time off the CPU then seems to be most of all time.
 * @param {Recording} recording */
function describeUnevenTraces({ snapshots, unit }) {
  let worst = 1 - NEGLIGIBLE, words = '';
  for (const { tracks } of snapshots) {
    const start = tracks.reduce((least, track) => Math.min(least, track.from), Infinity);
    for (const { name, tid, from, until } of tracks.filter(track => track.wrapped)) {
      if (!((until - from) / (until - start) < worst)) continue;
      worst = (until - from) / (until - start);
      words = `These sums understate busy threads: ${name} ${tid} is traced for only `
        + `${showTime(until - from, unit)} of ${showTime(until - start, unit)}.`;
    }
  }
  return words;
}

export class Figures {
  /** @param {Recording} recording @param {import('./types.js').Profile} profile
   * @param {boolean} [onCpu] shares and the flame graph leave out time off the CPU */
  constructor(recording, profile, onCpu) {
    this.recording = recording;
    this.profile = profile;
    this.costs = new Map(profile.costs.map(cost => [cost.fn, cost]));
    this.warning = profile.summary ? '' : describeUnevenTraces(recording);
    this.hasWaits = profile.costs.some(cost => isOffCpu(recording.functions[cost.fn]));
    this.onCpu = this.hasWaits && (onCpu ?? Boolean(this.warning));
    this.whole = profile.costs.reduce((sum, { fn, self }) => sum + (this.counts(fn) ? self : 0), 0);
  }

  /** Whether a function has a share. @param {number} fn */
  counts(fn) {
    return !this.onCpu || !isOffCpu(this.recording.functions[fn]);
  }

  /** The function of the program with the most self time; or else any. */
  busiest() {
    const { costs } = this.profile;
    return (costs.find(({ fn }) => this.recording.functions[fn].kind === 'code') ?? costs[0]).fn;
  }
}
