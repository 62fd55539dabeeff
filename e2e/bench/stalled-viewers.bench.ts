// Measures how much memory the server uses for viewers that have stopped reading.

import { stallViewers } from "../scenarios/stalled-viewers.ts";
import { expect, test } from "../support/fixtures.ts";

test("20 viewers stop reading while 12 MiB is sent to each", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "one", "two");
  const { memoryGrowth } = await stallViewers(lab, nomad, await lab.serve(nomad.env), 20);
  console.log(`The server's resident memory grew by ${memoryGrowth.toFixed(1)} MiB.`);
  expect(memoryGrowth, "MiB; a queue for each viewer would need about 200").toBeLessThan(80);
});
