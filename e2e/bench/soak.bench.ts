// Changes a cluster for 30 minutes with 200 viewers. Set MINUTES and NODES for a shorter or smaller run.

import { memoryByWindow, soak } from "../scenarios/soak.ts";
import { expect, test } from "../support/fixtures.ts";
import { generateNodes, loadWorkload, simulateNodes } from "../support/large-cluster.ts";

const MINUTES = Number(process.env.MINUTES ?? 30);
const NODES = Number(process.env.NODES ?? 1000);
const WINDOWS = 6;
/** The most that memory may grow from the second window to the last. The first window is the warm-up. */
const MAX_MEMORY_GROWTH = 1.15;

test(`${MINUTES} minutes of churn, at ${NODES} nodes and ${20 * NODES} allocations`, async ({ lab }) => {
  test.setTimeout((MINUTES + 15) * 60_000);
  const nomad = await lab.startNomad();
  await simulateNodes(lab, nomad, await generateNodes(NODES));
  await loadWorkload(nomad, NODES);
  const result = await soak(lab, nomad, await lab.serve(nomad.env), {
    isDone: ({ minutes }) => minutes >= MINUTES,
    changeInterval: 500,
    // Objects that Nomad has garbage-collected leave the mirror at the next resync, which comes once a minute.
    syncTimeout: 180_000,
  });

  const windows = memoryByWindow(result, WINDOWS);
  const rounded = (value: number, digits = 1) => Number(value.toFixed(digits));
  const windowStart = (window: number) => rounded((window * MINUTES) / WINDOWS);
  console.table(
    Object.fromEntries(
      windows.map((mib, window) => [
        `${windowStart(window)} to ${windowStart(window + 1)} min`,
        { "median RSS (MiB)": rounded(mib) },
      ]),
    ),
  );
  const total = (field: "patches" | "fullViews" | "bytes") =>
    result.viewers.reduce((sum, each) => sum + each[field], 0);
  console.table({
    "last window / second": rounded(windows[WINDOWS - 1] / windows[1], 3),
    "highest RSS (MiB)": rounded(Math.max(...result.samples.map(({ mib }) => mib))),
    changes: result.samples.length,
    ...Object.fromEntries(Object.entries(result.changes).map(([kind, count]) => [`changes: ${kind}`, count])),
    "patches received": total("patches"),
    "full views received": total("fullViews"),
    "MiB received": rounded(total("bytes") / 2 ** 20),
  });
  expect(windows[WINDOWS - 1] / windows[1], "growth in memory").toBeLessThan(MAX_MEMORY_GROWTH);
});
