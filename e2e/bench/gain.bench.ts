// Compares the gain in balance of a long run with its preview.

import { measureGain } from "../scenarios/balance-gain.ts";
import { expect, test } from "../support/fixtures.ts";
import { formatPercents } from "../support/stats.ts";

test("gain: 100 moves among 1,000 nodes", async ({ lab }) => {
  const { previewed, reached, pauses, nodeSeconds, seconds } = await measureGain(lab, 1000, 100);
  console.table({ previewed, reached });
  console.table({
    run: {
      gain: formatPercents([reached.points / previewed.points]),
      pauses,
      "node-seconds fenced per move": Number(nodeSeconds.toFixed(2)),
      "seconds per move": Number((seconds / reached.stops).toFixed(1)),
    },
  });
  expect(reached.points / previewed.points).toBeGreaterThanOrEqual(0.9);
});
