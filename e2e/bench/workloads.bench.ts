// Rebalances the shapes of five real clusters on a real Nomad, and counts the allocations that can move.

import { WORKLOADS, rebalanceWorkload } from "../scenarios/workloads.ts";
import { test } from "../support/fixtures.ts";

for (const name of WORKLOADS) {
  test(`what can move in the workload ${name}`, async ({ lab }) => {
    const { allocations, movable, fitNowhere, nodes, inRange, moves, offer } = await rebalanceWorkload(lab, name);
    console.log(`${name}: ${allocations} allocations on ${nodes} nodes`);
    console.log(`  Movable: ${movable[0]} by default, ${movable[1]} with consent (${fitNowhere} fit nowhere else)`);
    console.log(
      `  In range: ${inRange[0]} at first, ${inRange[1]} by default, ${inRange[2]} after ${moves} moves with consent`,
    );
    console.log(`  The default plan's offer: ${offer ?? "none"}`);
  });
}
