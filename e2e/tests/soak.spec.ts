// A short soak with a fixed, seeded sequence of changes. `scripts/bench soak` runs for 30 minutes, and checks memory.

import { soak } from "../scenarios/soak.ts";
import { test } from "../support/fixtures.ts";
import { systemJob } from "../support/nomad.ts";

test("after 120 changes with 200 viewers, the mirror equals Nomad and every viewer is up to date", async ({ lab }) => {
  const nomad = await lab.startNomad();
  lab.onCleanup(() => nomad.cluster("stop-server"));
  await lab.addNodes(nomad, ...Array.from({ length: 8 }, (_, index) => `node-${index}`));
  await nomad.deploy(systemJob("agent", 64), 8);
  const server = await lab.serve(nomad.env, "--resync", "5s");
  await soak(lab, nomad, server, { isDone: ({ changes }) => changes >= 120, changeInterval: 100, syncTimeout: 60_000 });
});
