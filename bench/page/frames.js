// Runs in the page: zooms from the whole snapshot to one nanosecond, and gives each frame's time.
(async () => {
  const chart = document.getElementById('chart'), box = chart.getBoundingClientRect();
  const length = () => Number(document.getElementById('range').dataset.length);

  // Callbacks run in the order requested, so these two run before and after the page's own.
  // Reading a pixel forces the browser to finish its deferred drawing.
  const frame = wheel => new Promise(resolve => {
    let start;
    requestAnimationFrame(() => { start = performance.now(); });
    chart.dispatchEvent(new WheelEvent('wheel', { clientX: box.x + 0.4 * box.width, ...wheel }));
    requestAnimationFrame(() => {
      chart.getContext('2d').getImageData(0, 0, 1, 1);
      resolve(performance.now() - start);
    });
  });

  const levels = [];
  await frame({ deltaY: 100000 });
  for (let before = Infinity; length() < before; await frame({ deltaY: -200 })) {
    before = length();
    const times = [];
    for (const deltaX of [40, -40, 40, -40, 40]) times.push(await frame({ deltaX }));
    levels.push(times);
  }
  return levels;
})();
