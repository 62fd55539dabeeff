// Starts a real identity provider, and makes it an auth method of a Nomad cluster.

import { join } from "node:path";
import type { Page } from "@playwright/test";
import type { Lab } from "./fixtures.ts";
import { LAB_DIR, type Nomad, readPolicy } from "./nomad.ts";
import { Child, freePorts } from "./process.ts";

export const callbackOf = (site: string): string => `${site}/oidc/callback`;

/** Returns the issuer's URL. */
export async function startProvider(lab: Lab, ...sites: string[]): Promise<string> {
  const args = [`${await freePorts(1)}`, ...sites.map(callbackOf)];
  return lab.stopOnCleanup(new Child(join(LAB_DIR, "identity-provider.js"), args)).waitForOutput(/^ready: (\S+)\n/m);
}

/** Adds a method that gives the group `operate` that policy, and the group `view` that one. `fields` override its own. */
export async function addAuthMethod(
  nomad: Nomad,
  Name: string,
  issuer: string,
  sites: string[],
  fields: object = {},
): Promise<void> {
  const Config = {
    OIDCDiscoveryURL: issuer,
    OIDCClientID: "nomad",
    OIDCClientSecret: "a-client-secret",
    BoundAudiences: ["nomad"],
    AllowedRedirectURIs: sites.map(callbackOf),
    ClaimMappings: { email: "email" },
    ListClaimMappings: { groups: "groups" },
  };
  const defaults = { Type: "OIDC", TokenLocality: "local", MaxTokenTTL: "8h", TokenNameFormat: "${value.email}" };
  await nomad.api("acl/auth-method", { Name, Config, ...defaults, ...fields });
  for (const policy of ["view", "operate"]) {
    await nomad.api(`acl/policy/${policy}`, { Name: policy, Rules: readPolicy(policy) });
    const Selector = `${policy} in list.groups`;
    await nomad.api("acl/binding-rule", { AuthMethod: Name, Selector, BindType: "policy", BindName: policy });
  }
}

export const clickMethod = (page: Page, method: string): Promise<void> =>
  page.getByRole("button", { name: `Continue with ${method}` }).click();

/** Answers the provider's page. A name such as `ada-view` is in the group `view`. */
export async function signInAtProvider(page: Page, name: string): Promise<void> {
  await page.getByLabel("Name", { exact: true }).fill(name);
  await page.getByRole("button", { name: "Allow" }).click();
}
