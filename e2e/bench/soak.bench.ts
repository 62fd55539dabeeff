// Thirty minutes of churn with 200 viewers. MINUTES and NODES make it shorter and smaller.

import { byWindow, soak } from "../proofs/soak.ts";
import { test } from "../support/fixtures.ts";
import { fill, play, variedNodes } from "../support/large.ts";

const MINUTES = Number(process.env.MINUTES ?? 30);
const NODES = Number(process.env.NODES ?? 1000);
const WINDOWS = 6;

test(`${MINUTES} minutes of churn, at ${NODES} nodes and ${20 * NODES} allocations`, async ({ lab }) => {
  test.setTimeout((MINUTES + 15) * 60_000);
  const nomad = await lab.nomad();
  await play(lab, nomad, await variedNodes(NODES));
  await fill(nomad, NODES);
  // What Nomad has collected goes only with the next periodic list, which comes each minute.
  const soaked = await soak(lab, nomad, await lab.serve(nomad.env), MINUTES, 180_000);

  const windows = byWindow(soaked, WINDOWS);
  const rounded = (figure: number, digits = 1) => Number(figure.toFixed(digits));
  const edge = (window: number) => rounded((window * MINUTES) / WINDOWS);
  console.table(
    Object.fromEntries(
      windows.map((mib, window) => [
        `${edge(window)} to ${edge(window + 1)} min`,
        { "median RSS (MiB)": rounded(mib) },
      ]),
    ),
  );
  const total = (field: "patches" | "wholes" | "bytes") => soaked.viewers.reduce((sum, each) => sum + each[field], 0);
  console.table({
    "last window / second": rounded(windows[WINDOWS - 1] / windows[1], 3),
    "highest RSS (MiB)": rounded(Math.max(...soaked.samples.map(({ mib }) => mib))),
    changes: soaked.samples.length,
    ...Object.fromEntries(Object.entries(soaked.changes).map(([kind, count]) => [`changes: ${kind}`, count])),
    "patches received": total("patches"),
    "whole views received": total("wholes"),
    "MiB received": rounded(total("bytes") / 2 ** 20),
  });
});
