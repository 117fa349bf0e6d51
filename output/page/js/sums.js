// sums.js: adds up the page's spans, by function and by call path, with the rules of `report`.
import { CUT_START, INLINED, Spans } from './data.js';

/**
 * @typedef {import('./data.js').Recording} Recording
 * @typedef {{fn: number, calls: number, self: number, total: number}} Cost
 * @typedef {Cost & {inlined: number, children?: Map<number, Path>}} Path
 */

/** A total counts recursive time once. @param {Recording} recording @returns {Cost[]} */
export function sumFunctions({ spans, counted, functions }) {
  const { fn, level, flags, duration } = spans;
  const zeros = () => new Float64Array(functions.length);
  const seen = zeros(), calls = zeros(), self = zeros(), total = zeros(), active = zeros();
  /** @type {number[]} */
  const stack = [];
  for (let i = 0, depth = 0; i < counted; i++) {
    while (depth > level[i]) active[stack[--depth]]--;
    if (depth) self[stack[depth - 1]] -= duration[i];
    if (!active[fn[i]]++) total[fn[i]] += duration[i];
    if (!(flags[i] & CUT_START)) calls[fn[i]]++;
    self[fn[i]] += duration[i];
    seen[fn[i]] = 1;
    stack[depth++] = fn[i];
  }
  return functions.map((_, f) => ({ fn: f, calls: calls[f], self: self[f], total: total[f] }))
    .filter(cost => seen[cost.fn]);
}

/** A function's timed calls, fastest first. @param {Recording} recording @param {number} f */
export function wholeCalls({ spans, counted }, f) {
  const { fn } = spans, found = [];
  for (let i = 0; i < counted; i++) {
    if (fn[i] === f && spans.isTimed(i)) found.push(i);
  }
  return Uint32Array.from(found).sort((a, b) => spans.callTime(a) - spans.callTime(b) || a - b);
}

/** @param {Recording} recording */
function sumPaths({ spans, counted }) {
  /** @type {Path} */
  const root = { fn: 0, calls: 0, self: 0, total: 0, inlined: 0 };
  const stack = [root];
  let count = 0;
  for (let i = 0; i < counted; i++) {
    const siblings = stack[spans.level[i]].children ??= new Map();
    let path = siblings.get(spans.fn[i]);
    if (!path) {
      path = { fn: spans.fn[i], calls: 0, self: 0, total: 0, inlined: spans.flags[i] & INLINED };
      siblings.set(path.fn, path);
      count++;
    }
    path.total += spans.duration[i];
    if (!(spans.flags[i] & CUT_START)) path.calls++;
    stack[spans.level[i] + 1] = path;
  }
  return { root, count };
}

/** Lays the call paths out as spans, widest first, so that a chart can draw them like any others.
 * @param {Recording} recording */
export function flameGraph(recording) {
  const { root, count } = sumPaths(recording);
  const spans = new Spans(count), calls = new Float64Array(count);
  const waiting = [{ path: root, level: -1, start: 0 }];
  for (let next = waiting.pop(), i = -1; next; next = waiting.pop(), i++) {
    const { path, level, start } = next;
    if (path !== root) {
      spans.fn[i] = path.fn;
      spans.flags[i] = path.inlined;
      spans.level[i] = level;
      spans.start[i] = start;
      spans.duration[i] = spans.least[i] = spans.most[i] = path.total;
      calls[i] = path.calls;
    }
    const children = [...path.children?.values() ?? []].sort((a, b) => a.total - b.total);
    let end = children.reduce((sum, child) => sum + child.total, start);
    for (const child of children) {
      waiting.push({ path: child, level: level + 1, start: end -= child.total });
    }
  }
  return { spans, calls };
}
