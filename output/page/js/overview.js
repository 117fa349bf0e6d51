// overview.js: the whole of a view in miniature, with the part that the chart shows.
import { byId, contextOf, element, followDrag } from './dom.js';
import { drawGaps, drawTrigger } from './marks.js';
import { Painter } from './painter.js';

/** @typedef {import('./chart.js').Chart} Chart */

export class Overview {
  /** @param {Chart} chart */
  constructor(chart) {
    this.chart = chart;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId('overview'));
    this.picture = element('canvas', {});
    /** @type {unknown[]} what the picture was made from */
    this.madeFrom = [];
    /** @param {PointerEvent} event */
    const centre = event => {
      const { view } = chart;
      const time = view.whole.from + event.offsetX / this.canvas.clientWidth * view.whole.length;
      view.show(time - view.length / 2, view.length);
      chart.redraw();
    };
    this.canvas.addEventListener('pointerdown', down => {
      centre(down);
      followDrag(down, centre);
    });
  }

  /** @param {number} width @param {number} height */
  paint(width, height) {
    const { view, theme, recording } = this.chart, highlight = this.chart.standingOut();
    const context = contextOf(this.picture, width, height);
    const { from, length } = view.whole;
    const scene = { context, recording, theme, width, from, scale: width / length };
    context.fillStyle = theme.back;
    context.fillRect(0, 0, width, height);

    // When rows outnumber pixels, each lane keeps an even choice of its own.
    const room = height - 6, lanes = view.lanes.slice(0, room);
    const each = Math.floor(room / lanes.length);
    const rows = lanes.flatMap(lane => {
      const all = highlight ? lane.rowsOf(highlight).filter(row => row.length) : lane.rows;
      const count = Math.min(each, all.length);
      return Array.from({ length: count },
        (_, i) => ({ lane, spans: all[Math.floor(i * all.length / count)] }));
    });
    const thickness = Math.min(6, Math.floor(room / rows.length));
    new Painter().draw(scene, rows.map((row, i) => ({ ...row, y: 4 + i * thickness })), thickness,
      highlight ? 1 : 0.6);
    for (const lane of lanes) {
      if (lane.track) drawGaps(scene, lane, 0, height, 0);
      if (lane.holds(view.trigger)) drawTrigger(scene, lane, view.trigger, 3);
    }
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const { view, theme, highlight } = this.chart;
    const inputs = [view, theme, highlight, width];
    if (inputs.some((input, i) => input !== this.madeFrom[i])) this.paint(width, height);
    this.madeFrom = inputs;

    const context = contextOf(this.canvas, width, height);
    const left = Math.round((view.from - view.whole.from) / view.whole.length * (width - 2));
    const across = Math.max(2, Math.round(view.length / view.whole.length * (width - 2)));
    context.drawImage(this.picture, 0, 0, width, height);
    context.fillStyle = theme.panel;
    context.globalAlpha = 0.45;
    context.fillRect(0, 0, left, height);
    context.fillRect(left + across, 0, width, height);
    context.globalAlpha = 1;
    context.fillStyle = theme.line;
    context.fillRect(0, height - 1, width, 1);
    context.strokeStyle = theme.accent;
    context.strokeRect(left + 0.5, 0.5, across + 1, height - 1);
  }
}
