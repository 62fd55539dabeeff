// The what-if, at the command line.

import type { WhatIf } from "./contract.ts";
import type { Lab } from "./fixtures.ts";
import type { Nomad } from "./nomad.ts";

export async function whatIf(lab: Lab, nomad: Nomad, node: string): Promise<WhatIf> {
  const { stdout } = await lab.run(["what-if", "--drain", node, "--json"], nomad.env);
  return JSON.parse(stdout) as WhatIf;
}
