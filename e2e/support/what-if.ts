// Runs `plimsoll what-if` for the drain of one node.

import type { WhatIf } from "./api-types.ts";
import type { Lab } from "./fixtures.ts";
import type { Nomad } from "./nomad.ts";

export async function whatIf(lab: Lab, nomad: Nomad, node: string): Promise<WhatIf> {
  const { stdout } = await lab.run(["what-if", "--drain", node, "--json"], nomad.env);
  return JSON.parse(stdout) as WhatIf;
}
