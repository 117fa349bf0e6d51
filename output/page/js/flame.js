// flame.js: lays call paths out as spans, widest first, so that a chart draws them like any others.
import { measureOf, showPlural } from './format.js';
import { Lane } from './lanes.js';
import { INLINED, LOWER_BOUND, Spans } from './spans.js';
import { Viewport } from './viewport.js';

/** @typedef {import('./figures.js').Figures} Figures */

/** Each span's id is the index of its path. @param {Figures} figures */
function layOut(figures) {
  const { profile: { paths, lacksStacks }, recording: { functions }, onCpu } = figures;
  const widths = paths.map(([, , , , total, offCpu]) => total - (onCpu ? offCpu : 0));
  /** @type {number[][]} by path, and last for the root */
  const children = Array.from({ length: paths.length + 1 }, () => []);
  const shown = [...paths.keys()].filter(path => figures.counts(paths[path][1]));
  // With nothing on the CPU, there must still be something to draw.
  if (!shown.length) shown.push(...paths.keys());
  for (const path of shown) children.at(paths[path][0])?.push(path);

  const spans = new Spans(shown.length), waiting = [{ path: -1, level: -1, start: 0 }];
  for (let next = waiting.pop(), i = -1; next; next = waiting.pop(), i++) {
    const { path, level, start } = next;
    if (path >= 0) {
      const fn = spans.fn[i] = paths[path][1];
      const partial = lacksStacks || figures.costs.get(fn)?.partial;
      spans.flags[i] = (functions[fn].inlined ? INLINED : 0) | (partial ? LOWER_BOUND : 0);
      spans.id[i] = path;
      spans.level[i] = level;
      spans.start[i] = start;
      spans.duration[i] = spans.least[i] = spans.most[i] = widths[path];
    }
    const callees = (children.at(path) ?? []).sort((a, b) => widths[a] - widths[b]);
    let end = callees.reduce((sum, callee) => sum + widths[callee], start);
    for (const callee of callees) {
      waiting.push({ path: callee, level: level + 1, start: end -= widths[callee] });
    }
  }
  return spans;
}

/** @param {Figures} figures */
export function flameView(figures) {
  const { profile: { summary, omittedPaths }, recording, onCpu } = figures, spans = layOut(figures);
  const notes = [`widths are total ${measureOf(recording.unit)}${onCpu ? ' on the CPU' : ''}, `
    + 'summed by call path, in no order of time'];
  if (omittedPaths) notes.push(`the ${showPlural(omittedPaths, 'narrowest path')} are left out`);
  const title = summary ? 'The whole run' : 'All calls in the snapshots';
  return new Viewport([new Lane(spans, 0, spans.count, title, notes.join('; '), 0)], -1);
}
