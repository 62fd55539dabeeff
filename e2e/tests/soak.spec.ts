// A minute of what `scripts/bench soak` does for thirty.

import { byWindow, soak } from "../proofs/soak.ts";
import { expect, test } from "../support/fixtures.ts";
import { system } from "../support/nomad.ts";

test("after a minute of churn before 200 viewers, the mirror equals Nomad and memory is level", async ({ lab }) => {
  const nomad = await lab.nomad();
  lab.atEnd(() => nomad.cluster("stop-server"));
  await lab.join(nomad, ...Array.from({ length: 8 }, (_, index) => `node-${index}`));
  await nomad.deploy(system("agent", 64), 8);
  const soaked = await soak(lab, nomad, await lab.serve(nomad.env, "--resync", "5s"), 1, 60_000);
  // The first window is the warming up.
  const [, second, , last] = byWindow(soaked, 4);
  expect(last / second).toBeLessThan(1.5);
});
