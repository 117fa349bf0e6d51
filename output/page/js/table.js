// table.js: the sortable table of functions.
import { button, byId, element, moveFocusWithKeys, withShare } from './dom.js';
import { showBound, showBrief, showCount, showExact, showPercent } from './format.js';
import { sumFunctions } from './sums.js';

/** @typedef {import('./sums.js').Cost} Cost */

const PAGE_OF_ROWS = 200;

export class FunctionTable {
  /** @param {import('./chart.js').Chart} chart @param {(fn: number) => void} onChoose */
  constructor(chart, onChoose) {
    this.chart = chart;
    this.onChoose = onChoose;
    this.costs = sumFunctions(chart.recording);
    this.whole = this.costs.reduce((sum, cost) => sum + cost.self, 0);
    /** @type {Record<string, (cost: Cost) => number | string>} */
    this.columns = {
      'Function': cost => chart.recording.functions[cost.fn].name,
      'Calls': cost => cost.calls,
      'Self': cost => cost.self,
      'Self %': cost => cost.self,
      'Total': cost => cost.total,
    };
    this.sortedBy = 'Self';
    this.descending = true;
    this.limit = PAGE_OF_ROWS;
    /** @type {Uint8Array | null} by function */
    this.filter = null;
    /** @type {Map<number, HTMLElement>} by function */
    this.rows = new Map();
    this.current = -1;
  }

  /** @param {string} title */
  heading(title) {
    const cell = element('th', { scope: 'col' }, button(title, () => {
      this.descending = title === this.sortedBy ? !this.descending : title !== 'Function';
      this.sortedBy = title;
      this.show();
      /** @type {HTMLElement} */ (byId('functions').querySelector('[aria-sort] button')).focus();
    }));
    if (title === this.sortedBy) cell.ariaSort = this.descending ? 'descending' : 'ascending';
    return cell;
  }

  /** @param {Cost} cost */
  row({ fn, calls, self, total }) {
    const { recording: { functions, unit }, theme } = this.chart;
    const { name, fullName, image, partial } = functions[fn];
    /** @param {number} time */
    const timeCell = time =>
      element('td', { title: showExact(time, unit) }, showBound(showBrief(time, unit), partial));
    const share = self / this.whole;
    const row = element('tr', {},
      element('td', { class: 'name', title: `${fullName || name}\n${image}` },
        theme.swatch(fn), name),
      element('td', {}, showBound(showCount(calls), partial)),
      timeCell(self),
      withShare(element('td', { class: 'share' }, showPercent(share)), share),
      timeCell(total));
    row.addEventListener('click', () => this.onChoose(fn));
    row.addEventListener('keydown', event => event.key === 'Enter' && this.onChoose(fn));
    return row;
  }

  show() {
    const key = this.columns[this.sortedBy], sign = this.descending ? -1 : 1;
    const costs = this.costs.filter(cost => !this.filter || this.filter[cost.fn])
      .sort((a, b) => sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
    this.rows = new Map(costs.slice(0, this.limit).map(cost => [cost.fn, this.row(cost)]));
    const rows = [...this.rows.values()];
    moveFocusWithKeys(rows, 'ArrowUp', 'ArrowDown');
    const headings = Object.keys(this.columns).map(title => this.heading(title));
    byId('functions').replaceChildren(element('table', {},
      element('thead', {}, element('tr', {}, ...headings)), element('tbody', {}, ...rows)));
    if (costs.length > this.limit) {
      byId('functions').append(button(`Show more of ${showCount(costs.length)}`, () => {
        this.limit += 5 * PAGE_OF_ROWS;
        this.show();
      }));
    }
    this.rows.get(this.current)?.setAttribute('aria-current', 'true');
  }

  /** @param {number} fn */
  mark(fn) {
    this.rows.get(this.current)?.removeAttribute('aria-current');
    this.current = fn;
    this.rows.get(fn)?.setAttribute('aria-current', 'true');
  }
}
