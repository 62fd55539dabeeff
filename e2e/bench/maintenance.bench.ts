// Compares a rolling maintenance with `nomad node drain`: on six real clients, and on 40 nodes of the simulator.

import { execFileSync } from "node:child_process";
import {
  byNomadDrain,
  byRunbook,
  expectNoOutageAndBalance,
  restartEveryNode,
} from "../scenarios/rolling-maintenance.ts";
import { Lab, test } from "../support/fixtures.ts";
import { ROOT } from "../support/process.ts";

test("six real clients, restarted in turn", async () => {
  const results = [];
  for (const procedure of [byRunbook, byNomadDrain]) {
    const lab = new Lab();
    results.push(await restartEveryNode(lab, procedure).finally(() => lab.close()));
  }
  const [plimsoll, nomad] = results.map(({ probes: { db, ...others }, restartsPerAlloc, perNode }) => {
    const total = (field: "short" | "probes") => Object.values(others).reduce((sum, counts) => sum + counts[field], 0);
    return {
      "failed probes": `${total("short")} of ${total("probes")}`,
      "of the volume's service": `${db.short} of ${db.probes}`,
      "restarts per allocation": restartsPerAlloc.toFixed(2),
      "allocations per node": perNode.join(" "),
    };
  });
  console.table({ "plimsoll maintenance": plimsoll, "nomad node drain": nomad });
  expectNoOutageAndBalance(results[0]);
});

test("40 simulated nodes with a tenth spare", () => {
  const cargo = ["test", "--locked", "--quiet", "--package", "plimsoll-runtime", "forty_nodes", "--", "--nocapture"];
  execFileSync("cargo", cargo, { cwd: ROOT, stdio: "inherit" });
});
