// spans.js: the spans of a page, and what can be read from them.

/** @typedef {import('./types.js').Recording} Recording */

// These mirror enum tw_span_flag.
export const TAIL = 1, INLINED = 2, SIGNAL = 4, UNWOUND = 8, CUT_START = 16, CUT_END = 32;
export const UNCERTAIN = 64, TRIGGER = 128, HAS_GAP = 256;
export const START_ESTIMATED = 512, END_ESTIMATED = 1024;
// These two are the page's own: it stands for many spans; it is a path whose sums are partial.
export const MERGED = 2048, LOWER_BOUND = 4096;
export const CUT = CUT_START | CUT_END, PARTIAL = CUT | HAS_GAP;

export const UNIT = 1000;

/** Spans by their index, with an array for each field. */
export class Spans {
  /** @param {number} count */
  constructor(count) {
    this.count = count;
    this.site = new Uint32Array(count);
    this.fn = new Uint32Array(count);
    this.level = new Uint32Array(count);
    this.flags = new Uint16Array(count);
    this.start = new Float64Array(count);
    this.duration = new Float64Array(count);
    this.least = new Float64Array(count);
    this.most = new Float64Array(count);
    this.instructions = new Float64Array(count);
    this.id = new Float64Array(count);
    /** A call lasts until the last of the tail calls that follow it returns. This is that span. */
    this.last = new Uint32Array(count);
    /** @type {Map<number, number>} by span: a trigger's own timing, where the trace cannot tell */
    this.recorded = new Map();
    /** The merged spans, ascending, and their columns. @type {Record<string, Float64Array>} */
    this.merged = {};
  }

  /** What a span stands for: how many spans, and the time in them.
   * @param {number} span a merged one */
  mergedAt(span) {
    const { index, spans, busy, offCpu } = this.merged;
    const at = bisect(0, index.length, i => index[i] >= span);
    return { spans: spans[at], busy: busy[at], offCpu: offCpu[at] };
  }

  /** How long the call that begins with a span took to return; a lower bound unless it is timed.
   * @param {number} span */
  callTime(span) {
    return (this.flags[span] & TRIGGER && this.recorded.get(span)) || this.tracedTime(span);
  }

  /** @param {number} span */
  isTimed(span) {
    return !((this.flags[span] | this.flags[this.last[span]]) & CUT) || this.recorded.has(span);
  }

  /** The part of that call that lies in the trace. @param {number} span */
  tracedTime(span) {
    const last = this.last[span];
    return this.start[last] - this.start[span] + this.duration[last];
  }

  /** The first span after this one's callees. @param {number} span */
  after(span) {
    let next = span + 1;
    while (next < this.count && this.level[next] > this.level[span]) next++;
    return next;
  }

  /** Its caller, or -1. @param {number} span */
  parent(span) {
    return this.level[span] ? this.level.lastIndexOf(this.level[span] - 1, span) : -1;
  }

  /** Its duration less its callees'. @param {number} span */
  self(span) {
    let self = this.duration[span];
    for (let i = span + 1, end = this.after(span); i < end; i++) {
      if (this.level[i] !== this.level[span] + 1) continue;
      self -= this.flags[i] & MERGED ? this.mergedAt(i).busy : this.duration[i];
    }
    return self;
  }
}

/** The first index in [low, high) that passes a test which all later ones pass too.
 * @param {number} low @param {number} high @param {(index: number) => boolean} test */
export function bisect(low, high, test) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @param {Recording} recording @param {number} span */
export function trackOf({ tracks }, span) {
  return tracks[bisect(0, tracks.length, i => tracks[i].first > span) - 1];
}

/** Whether a span is one call of a function, and not a wait, a gap or merged calls.
 * @param {Recording} recording @param {number} span */
export function isCall({ spans, functions }, span) {
  return functions[spans.fn[span]].kind === 'code' && !(spans.flags[span] & MERGED);
}

/** @param {import('./types.js').Fn} fn */
export const isOffCpu = ({ kind }) => kind === 'off-cpu' || kind === 'held';

/** The calls of a function whose length is known, in the page's order.
 * @param {Recording} recording @param {number} fn */
export function wholeCalls({ spans, counted }, fn) {
  const found = [];
  for (let i = 0; i < counted; i++) {
    if (spans.fn[i] === fn && !(spans.flags[i] & MERGED) && spans.isTimed(i)) found.push(i);
  }
  return found;
}
