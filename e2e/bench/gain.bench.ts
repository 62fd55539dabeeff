// What a long run gains, against its preview.

import { gain } from "../proofs/gain.ts";
import { percent } from "../support/figures.ts";
import { expect, test } from "../support/fixtures.ts";

test("gain: 100 moves among 1,000 nodes", async ({ lab }) => {
  const { previewed, reached, pauses, nodeSeconds, seconds } = await gain(lab, 1000, 100);
  console.table({ previewed, reached });
  console.table({
    run: {
      gain: percent([reached.points / previewed.points]),
      pauses,
      "node-seconds fenced per move": Number(nodeSeconds.toFixed(2)),
      "seconds per move": Number((seconds / reached.stops).toFixed(1)),
    },
  });
  expect(reached.points / previewed.points).toBeGreaterThanOrEqual(0.9);
});
