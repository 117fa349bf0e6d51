// lanes.js: spans sorted into rows by depth, so that what lies at a time is found by bisection.
import { bisect, HAS_GAP, MERGED, trackOf } from './spans.js';

/**
 * @typedef {import('./spans.js').Spans} Spans
 * @typedef {import('./types.js').Fn} Fn
 * @typedef {import('./types.js').Track} Track
 * @typedef {import('./types.js').Recording} Recording
 */

/** A run of spans that is drawn under one heading: a thread, or one call with its callees. */
export class Lane {
  /**
   * @param {Spans} spans @param {number} first @param {number} end
   * @param {string} title @param {string} note
   * @param {number} zero the start that is drawn at time 0
   * @param {number} magnified how many times longer than the ruler says its spans are drawn
   */
  constructor(spans, first, end, title, note, zero, magnified = 1) {
    this.spans = spans;
    this.first = first;
    this.end = end;
    this.title = title;
    this.note = note;
    this.zero = zero;
    this.magnified = magnified;
    this.folded = false;
    /** @type {Track | undefined} where its spans are from, unless they are paths */
    this.track = undefined;
    this.isThread = false;
    this.rows = this.sort(null);
    const outermost = this.rows[0];
    this.from = this.left(first);
    this.until = this.right(outermost[outermost.length - 1]);
    /** @type {{of: Uint8Array, rows: Uint32Array[]} | undefined} */
    this.subset = undefined;
    /** @type {{gaps: Uint32Array, merged: Uint32Array} | undefined} */
    this.special = undefined;
  }

  /** Where a time that is counted like a start lies on the ruler. @param {number} time */
  place(time) {
    return (time - this.zero) * this.magnified;
  }

  /** The time on the ruler at which a span starts. @param {number} span */
  left(span) {
    return this.place(this.spans.start[span]);
  }

  /** @param {number} span */
  right(span) {
    return this.left(span) + this.spans.duration[span] * this.magnified;
  }

  /** @param {Uint8Array | null} wanted by function; null for all */
  sort(wanted) {
    const { level, fn, flags } = this.spans, { first, end } = this, top = level[first];
    /** @type {number[]} */
    const sizes = [];
    for (let i = first; i < end; i++) {
      if (level[i] - top === sizes.length) sizes.push(0);
      if (!wanted || wanted[fn[i]] && !(flags[i] & MERGED)) sizes[level[i] - top]++;
    }
    const all = new Uint32Array(sizes.reduce((sum, size) => sum + size, 0));
    let used = 0;
    const rows = sizes.map(size => all.subarray(used, used += size));
    const next = Uint32Array.from(rows, row => row.byteOffset / all.BYTES_PER_ELEMENT);
    for (let i = first; i < end; i++) {
      if (!wanted || wanted[fn[i]] && !(flags[i] & MERGED)) all[next[level[i] - top]++] = i;
    }
    return rows;
  }

  /** The rows with only the spans of some functions. @param {Uint8Array} wanted */
  rowsOf(wanted) {
    if (this.subset?.of !== wanted) this.subset = { of: wanted, rows: this.sort(wanted) };
    return this.subset.rows;
  }

  /** The spans that are marked at any zoom. Neither kind has children, so each list is a row.
   * @param {Fn[]} functions */
  marked(functions) {
    if (!this.special) {
      const isGap = Uint8Array.from(functions, each => Number(each.kind === 'gap'));
      const gaps = [], merged = [], { fn, flags } = this.spans;
      for (let i = this.first; i < this.end; i++) {
        if (flags[i] & MERGED) merged.push(i);
        if (flags[i] & MERGED ? flags[i] & HAS_GAP : isGap[fn[i]]) gaps.push(i);
      }
      this.special = { gaps: Uint32Array.from(gaps), merged: Uint32Array.from(merged) };
    }
    return this.special;
  }

  /** @param {number} span */
  holds(span) {
    return span >= this.first && span < this.end;
  }

  /** @param {number} span */
  depthOf(span) {
    return this.spans.level[span] - this.spans.level[this.first];
  }

  /** The place in a row of the first span that reaches a time.
   * @param {Uint32Array} row @param {number} time */
  seek(row, time) {
    return bisect(0, row.length, i => this.right(row[i]) >= time);
  }

  /** The span of a row that is nearest to a time and within `reach` of it, or -1.
   * @param {number} depth @param {number} time @param {number} reach */
  spanAt(depth, time, reach) {
    const row = this.rows[depth];
    if (!row) return -1;
    const at = this.seek(row, time);
    const ahead = at < row.length ? this.left(row[at]) - time : Infinity;
    const behind = at ? time - this.right(row[at - 1]) : Infinity;
    if (Math.min(ahead, behind) > reach) return -1;
    return row[ahead <= behind ? at : at - 1];
  }

  /** The callee that fills most of a view, or -1 if none is in it.
   * @param {number} span @param {number} from @param {number} length */
  calleeInView(span, from, length) {
    const row = this.rows[this.depthOf(span) + 1] ?? [], end = this.spans.after(span);
    let best = -1, widest = -1;
    const first = Math.max(bisect(0, row.length, i => row[i] > span), this.seek(row, from));
    for (let at = first; row[at] < end && this.left(row[at]) <= from + length; at++) {
      const seen =
        Math.min(this.right(row[at]), from + length) - Math.max(this.left(row[at]), from);
      if (seen > widest) [best, widest] = [row[at], seen];
    }
    return best;
  }

  /** The span that many places further in the same row, or the last that way.
   * @param {number} span @param {number} by */
  beside(span, by) {
    const row = this.rows[this.depthOf(span)], at = bisect(0, row.length, i => row[i] >= span);
    return row[Math.max(0, Math.min(row.length - 1, at + by))];
  }
}

/** The threads of a snapshot, with the one that fired first. Time 0 is the snapshot's start.
 * @param {Spans} spans @param {import('./types.js').Snapshot} snapshot */
export function threadLanes(spans, snapshot) {
  const fired = snapshot.tracks.filter(track => track.tid === snapshot.tid);
  const others = snapshot.tracks.filter(track => track.tid !== snapshot.tid);
  return [...fired, ...others].map(track => {
    const note = `tid ${track.tid}${track.pid === track.tid ? '' : `, pid ${track.pid}`}`;
    const lane = new Lane(spans, track.first, track.first + track.spans, track.name || 'thread',
      note, track.zero);
    return Object.assign(lane, { track, isThread: true });
  });
}

/** One call, which starts at time 0.
 * @param {Recording} recording @param {number} span @param {string} title @param {string} note
 * @param {number} magnified */
export function callLane(recording, span, title, note, magnified) {
  const { spans } = recording, end = spans.after(spans.last[span]);
  const lane = new Lane(spans, span, end, title, note, spans.start[span], magnified);
  return Object.assign(lane, { track: trackOf(recording, span) });
}
