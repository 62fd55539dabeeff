// Measures the start on a cluster that is small enough for Plimsoll's own fixed costs to show.

import { test } from "../support/fixtures.ts";
import { generateNodes, loadWorkload, simulateNodes } from "../support/large-cluster.ts";
import { printComparison } from "../support/stats.ts";
import { measureStartup, startupRequests } from "./support/startup.ts";

test("from start until /readyz succeeds, at 200 nodes", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await simulateNodes(lab, nomad, await generateNodes(200));
  await loadWorkload(nomad, 200);
  const { curl, plimsoll } = await measureStartup(lab, nomad.address, await startupRequests(lab, nomad.address), 11);
  printComparison(["curl", "Plimsoll"], { ms: [curl, plimsoll] });
});
