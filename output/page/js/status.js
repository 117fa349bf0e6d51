// status.js: what floats over the chart: a message, a measurement, and threads out of sight.
import { button, byId, element } from './dom.js';
import { showExact, showPlural } from './format.js';
import { HEADING, ROW, RULER } from './marks.js';
import { labelOf } from './painter.js';

/**
 * @typedef {[label: string, run: () => void]} Action
 * @typedef {[text: string, action?: Action]} Message
 */

const NAMED_THREADS = 3;

/** @param {import('./types.js').Recording} recording
 * @param {import('./viewport.js').Measure} measure @returns {Message} */
function measureMessage(recording, { ends, length, lane }) {
  const [from, to] = ends.map(({ span, edge }) =>
    (span < 0 ? 'no edge' : `the ${edge} of ${labelOf(recording, lane.spans, span)}`));
  const edges = ends.some(({ span }) => span >= 0) ? ` from ${from} to ${to}` : '';
  return [`Measured ${showExact(length, recording.unit)}${edges}`];
}

export class Status {
  /** @param {import('./chart.js').Chart} chart */
  constructor(chart) {
    this.chart = chart;
    /** @type {Message | undefined} lasts until the view or the selection changes */
    this.passing = undefined;
    this.saidAt = '';
    /** @type {Message | undefined} */
    this.shown = undefined;
    byId('more-above').addEventListener('click', () => this.scrollTo(this.hidden().above.pop()));
    byId('more-below').addEventListener('click', () => this.scrollTo(this.hidden().below[0]));
  }

  viewKey() {
    const { from, length, selected } = this.chart.view;
    return [from, length, selected].join();
  }

  /** @param {Message} message */
  say(...message) {
    this.passing = message;
    this.saidAt = this.viewKey();
    this.chart.redraw();
  }

  clear() {
    this.passing = undefined;
  }

  /** The button goes with its message, so the keys go to the chart. */
  act() {
    this.shown?.[1]?.[1]();
    this.chart.canvas.focus();
  }

  /** The lanes of which no row can be seen. */
  hidden() {
    const layout = this.chart.layout(), { height } = this.chart;
    return {
      above: layout.filter(({ bottom }) => bottom < RULER + HEADING),
      below: layout.filter(({ top, lane }) => top + HEADING + (lane.folded ? 0 : ROW) > height),
    };
  }

  /** @param {{top: number} | undefined} placed */
  scrollTo(placed) {
    if (placed) this.chart.scrollTo(this.chart.view.scroll + placed.top - RULER);
    this.chart.canvas.focus();
  }

  showHiddenLanes() {
    const noun = this.chart.view.lanes[0].isThread ? 'more thread' : 'more call';
    for (const [side, lanes] of Object.entries(this.hidden())) {
      const names = lanes.slice(0, NAMED_THREADS).map(({ lane }) => lane.title);
      if (lanes.length > NAMED_THREADS) names.push('…');
      const text = `${showPlural(lanes.length, noun)} ${side}: ${names.join(', ')}`;
      const more = byId(`more-${side}`);
      more.hidden = !lanes.length;
      if (more.textContent !== text) more.textContent = text;
    }
  }

  /** @param {Message | undefined} lasting is shown if nothing else is */
  update(lasting) {
    const { view: { measure }, recording } = this.chart;
    if (this.saidAt !== this.viewKey()) this.clear();
    const before = this.shown;
    const message = this.shown =
      this.passing ?? (measure ? measureMessage(recording, measure) : lasting);
    this.showHiddenLanes();
    byId('status').hidden = !message;
    if (message?.[0] === before?.[0] && message?.[1]?.[0] === before?.[1]?.[0]) return;
    byId('status').replaceChildren(element('span', {}, message?.[0] ?? ''),
      ...message?.[1] ? [button(message[1][0], () => this.act())] : []);
  }
}
