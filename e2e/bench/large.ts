// A real server with 1,000 simulated nodes and about 20,000 allocations.

import { join } from "node:path";
import { type Lab, expect } from "../support/fixtures.ts";
import { LAB, type Nomad } from "../support/nomad.ts";
import { Child } from "../support/process.ts";

export async function thousandNodes(): Promise<object[]> {
  return JSON.parse((await new Child(join(LAB, "fleet"), ["--nodes", "1000", "--dump"]).ended).stdout) as object[];
}

export async function play(lab: Lab, nomad: Nomad, nodes: object[]): Promise<void> {
  // Stopping each job first would take longer than the measurement.
  lab.atEnd(() => nomad.cluster("stop-server"));
  await lab.own(nomad.fleet(nodes, 1200)).printed(/^ready:/m);
}

export async function fill(nomad: Nomad): Promise<void> {
  const loaded = await new Child(join(LAB, "workload"), [nomad.address, "--allocs", "20000", "--jobs", "300"]).ended;
  expect(loaded.code, loaded.stderr).toBe(0);
}
