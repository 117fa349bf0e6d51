// lanes.js: spans sorted into rows by depth, so that what lies at a time is found by bisection.
import { bisect } from './data.js';

/**
 * @typedef {import('./data.js').Spans} Spans
 * @typedef {import('./data.js').Fn} Fn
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
    this.rows = this.sort(null);
    const outermost = this.rows[0];
    this.from = this.left(first);
    this.until = this.right(outermost[outermost.length - 1]);
    /** @type {{of: Uint8Array, rows: Uint32Array[]} | undefined} */
    this.subset = undefined;
    /** @type {Uint32Array | undefined} */
    this.gapSpans = undefined;
  }

  /** The time on the ruler at which a span starts. @param {number} span */
  left(span) {
    return (this.spans.start[span] - this.zero) * this.magnified;
  }

  /** @param {number} span */
  right(span) {
    return this.left(span) + this.spans.duration[span] * this.magnified;
  }

  /** @param {Uint8Array | null} wanted by function; null for all */
  sort(wanted) {
    const { level, fn } = this.spans, { first, end } = this, top = level[first];
    /** @type {number[]} */
    const sizes = [];
    for (let i = first; i < end; i++) {
      if (level[i] - top === sizes.length) sizes.push(0);
      if (!wanted || wanted[fn[i]]) sizes[level[i] - top]++;
    }
    const all = new Uint32Array(sizes.reduce((sum, size) => sum + size, 0));
    let used = 0;
    const rows = sizes.map(size => all.subarray(used, used += size));
    const next = Uint32Array.from(rows, row => row.byteOffset / all.BYTES_PER_ELEMENT);
    for (let i = first; i < end; i++) {
      if (!wanted || wanted[fn[i]]) all[next[level[i] - top]++] = i;
    }
    return rows;
  }

  /** The rows with only the spans of some functions. @param {Uint8Array} wanted */
  rowsOf(wanted) {
    if (this.subset?.of !== wanted) this.subset = { of: wanted, rows: this.sort(wanted) };
    return this.subset.rows;
  }

  /** @param {Fn[]} functions */
  gaps(functions) {
    if (!this.gapSpans) {
      const isGap = Uint8Array.from(functions, each => Number(each.kind === 'gap'));
      const found = [], { fn } = this.spans;
      for (let i = this.first; i < this.end; i++) if (isGap[fn[i]]) found.push(i);
      this.gapSpans = Uint32Array.from(found);
    }
    return this.gapSpans;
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

  /** The span that an arrow key leads to, or -1. @param {number} span @param {string} key */
  neighbour(span, key) {
    const depth = this.depthOf(span), row = this.rows[depth];
    if (key === 'ArrowUp') return depth ? this.spans.parent(span) : -1;
    if (key === 'ArrowDown') {
      return this.holds(span + 1) && this.depthOf(span + 1) > depth ? span + 1 : -1;
    }
    const at = bisect(0, row.length, i => row[i] >= span);
    return row[at + (key === 'ArrowLeft' ? -1 : 1)] ?? -1;
  }
}

/** The threads of a snapshot, with the one that fired first. Time 0 is the snapshot's start.
 * @param {Spans} spans @param {import('./data.js').Snapshot} snapshot */
export function threadLanes(spans, snapshot) {
  const fired = snapshot.tracks.filter(track => track.tid === snapshot.tid);
  const others = snapshot.tracks.filter(track => track.tid !== snapshot.tid);
  return [...fired, ...others].map(track => new Lane(
    spans, track.first, track.first + track.spans, track.name || 'thread',
    `tid ${track.tid}${track.pid === track.tid ? '' : `, pid ${track.pid}`}`,
    Number(BigInt(snapshot.start) - track.base)));
}

/** One call, which starts at time 0.
 * @param {Spans} spans @param {number} span @param {string} title @param {string} note
 * @param {number} magnified */
export function callLane(spans, span, title, note, magnified) {
  const end = spans.after(spans.last[span]);
  return new Lane(spans, span, end, title, note, spans.start[span], magnified);
}
