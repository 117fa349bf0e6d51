// dom.js: finding and making elements. Text only ever goes in as text, never as markup.

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string>} attributes @param {(Node | string)[]} children
 */
export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** @param {string} label @param {() => void} action */
export function button(label, action) {
  const made = element('button', {}, label);
  made.addEventListener('click', action);
  return made;
}

/** Gives an element the fraction that its style draws as a bar.
 * @template {HTMLElement} E @param {E} target @param {number} ratio */
export function withShare(target, ratio) {
  target.style.setProperty('--share', `${100 * Math.min(1, ratio || 0)}%`);
  return target;
}

/** Whether the focus has been lost, as when its element was removed or hidden. */
export function isFocusLost() {
  const focused = document.activeElement;
  return !focused || focused === document.body || !focused.getClientRects().length;
}

/** Makes a list one tab stop, inside which two keys move the focus, as do Home, End and paging.
 * @param {HTMLElement[]} items @param {string} back @param {string} forward */
export function moveFocusWithKeys(items, back, forward) {
  /** @type {Record<string, number>} */
  const steps =
    { [back]: -1, [forward]: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
  items.forEach((item, index) => {
    item.tabIndex = index ? -1 : 0;
    item.addEventListener('keydown', event => {
      const by = steps[event.key];
      if (!by) return;
      event.preventDefault();
      const next = items[Math.max(0, Math.min(items.length - 1, index + by))];
      for (const each of items) each.tabIndex = each === next ? 0 : -1;
      next.focus();
    });
  });
}

/** Sizes a canvas for the screen's pixels, and gives a context that draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
export function contextOf(canvas, width, height) {
  const across = Math.round(width * devicePixelRatio), down = Math.round(height * devicePixelRatio);
  if (canvas.width !== across || canvas.height !== down) {
    Object.assign(canvas, { width: across, height: down });
  }
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.textBaseline = 'middle';
  return context;
}

/** Calls `move` as the pointer that went down moves, and `end` when it comes up.
 * @param {PointerEvent} down @param {(event: PointerEvent) => void} move
 * @param {() => void} [end] */
export function followDrag(down, move, end) {
  const target = /** @type {HTMLElement} */ (down.currentTarget);
  target.setPointerCapture(down.pointerId);
  target.addEventListener('pointermove', move);
  target.addEventListener('lostpointercapture', () => {
    target.removeEventListener('pointermove', move);
    end?.();
  }, { once: true });
}
