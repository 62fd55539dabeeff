// Tests single sign-on with a real Nomad and a real identity provider.

import type { Page } from "@playwright/test";
import { type Lab, expect, expectExitCode, test, waitUntilReady } from "../support/fixtures.ts";
import { startNginx } from "../support/nginx.ts";
import { type Nomad, nomadBinary } from "../support/nomad.ts";
import { addAuthMethod, callbackOf, clickMethod, signInAtProvider, startProvider } from "../support/oidc.ts";
import { auditPage, headline } from "../support/pages.ts";
import { freePorts } from "../support/process.ts";

const SIGN_IN = "Sign in to see this page";
const ALREADY_USED = /That sign-in has expired, has already been used, or began in another browser/;

/**
 * Starts two replicas behind nginx, under a base path. The second gets only the callbacks. The provider's host differs
 * from the site's, so that browsers treat them as two sites.
 */
async function startSite(lab: Lab, nomad: Nomad, viewers = "token", method: object = {}) {
  const port = await freePorts(1);
  const site = `http://localhost:${port}/plimsoll`;
  const issuer = await startProvider(lab, site);
  await addAuthMethod(nomad, "company", issuer, [site], { Default: true, ...method });
  const env = { ...nomad.env, PLIMSOLL_COOKIE_KEY: "a-cookie-key-for-both-replicas", PLIMSOLL_LOG: "trace" };
  const serve = () => lab.serve(env, "--public-url", site, "--viewers", viewers, "--trust-proxy", "127.0.0.1");
  const [first, second] = [await serve(), await serve()];
  await Promise.all([first, second].map(({ url }) => waitUntilReady(url)));
  const callbacks = `location /plimsoll/oidc/ { proxy_pass http://${new URL(second.url).host}; }`;
  await startNginx(lab, port, new URL(first.url).host, (text) => text + callbacks);
  return { site, issuer, first, second };
}

const nextCallback = (page: Page) => page.waitForRequest(/\/oidc\/callback\?/).then((request) => request.url());

test("a runbook link returns to its view on a phone, across replicas, and the journal names the person", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startClusterWithGap({ ACL: "true" });
  const { site, issuer, first, second } = await startSite(lab, nomad);
  await addAuthMethod(nomad, "contractors", issuer, [site]);
  const link = `${site}/rebalance?job=autoscaler&exclude=a%26b&region=global`;
  await page.goto(link);
  await expect(page.getByRole("button", { name: /^Continue/ })).toHaveText([/company/, /contractors/]);
  await expect(page.getByLabel("Nomad token")).not.toBeFocused();
  await auditPage(page, "sign-in-sso");

  await page.setViewportSize({ width: 375, height: 700 });
  await clickMethod(page, "company");
  const callback = nextCallback(page);
  await signInAtProvider(page, "ada-operate");
  await expect(page.getByRole("button", { name: "Sign out" })).toHaveAttribute("title", /ada-operate@example.com/);
  await expect(page).toHaveURL(link);
  expect(await page.context().cookies(callbackOf(site))).toMatchObject([{ name: "plimsoll_session", httpOnly: true }]);

  await page.goto(`${site}/rebalance?job=autoscaler`);
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await page.getByRole("button", { name: "Move 1 allocation" }).click();
  await expect(headline(page)).toContainText("Done", { timeout: 90_000 });
  expect((await lab.run(["runs"], nomad.env)).stdout).toContain("by ada-operate@example.com (");
  expect(first.child.stderr).toMatch(/audit.*write="stop".*ada-operate@example.com/);
  expect(second.child.stderr).toMatch(/audit: signed in.*ada-operate@example.com.*method="company"/);

  const tokens = await nomad.api<{ AccessorID: string; Name: string }[]>("acl/tokens");
  const accessor = tokens.find(({ Name }) => Name.startsWith("ada"))?.AccessorID;
  const { SecretID } = await nomad.api<{ SecretID: string }>(`acl/token/${accessor}`);
  for (const secret of [SecretID, new URL(await callback).searchParams.get("code")]) {
    expect(first.child.stderr + second.child.stderr).not.toContain(secret);
  }
});

test("a token that expires leads back to the same view, in every tab", async ({ lab, page }) => {
  const nomad = await lab.startClusterWithGap({ ACL: "true" });
  const { site } = await startSite(lab, nomad, "token", { MaxTokenTTL: "15s" });
  const link = `${site}/coverage/default/autoscaler?scope=all`;
  await page.goto(link);
  await clickMethod(page, "company");
  await signInAtProvider(page, "ben-view");
  await expect(headline(page)).toContainText("3/4");
  const otherTab = await page.context().newPage();
  await otherTab.goto(`${site}/nodes/full`);

  await expect(headline(page)).toHaveText("You have been signed out");
  await expect(headline(otherTab)).toHaveText("You have been signed out");
  await clickMethod(page, "company");
  await expect(headline(page)).toContainText("3/4");
  await expect(page).toHaveURL(link);
  await expect(headline(otherTab)).toContainText("full");
});

test("a refusal, a person with no binding rule and a wrong address each get their own message", async ({
  lab,
  page,
  otherUser,
  browserConsole,
}) => {
  const nomad = await lab.startNomad(0, { ACL: "true" });
  const { site, issuer } = await startSite(lab, nomad, "anyone");
  await addAuthMethod(nomad, "elsewhere", issuer, ["https://nomad.example"]);
  await page.goto(`${site}/jobs?filter=web`);
  await page.getByRole("button", { name: "Sign in" }).click();
  const error = page.getByRole("dialog").getByRole("alert");

  browserConsole.allow(/status of 409/);
  await clickMethod(page, "elsewhere");
  await expect(error).toContainText(`does not allow the address ${callbackOf(site)}`);
  await clickMethod(page, "company");
  await page.getByRole("button", { name: "Deny" }).click();
  await expect(error).toContainText("Your identity provider refused the sign-in");
  await clickMethod(page, "company");
  await signInAtProvider(page, "carl-sales");
  await expect(error).toContainText("none of Nomad's binding rules gives you a role or a policy");
  await expect(page).toHaveURL(`${site}/jobs?filter=web`);
  await auditPage(page, "sign-in-sso-refused");

  await otherUser.goto(site);
  await otherUser.getByRole("button", { name: "Sign in" }).click();
  await clickMethod(otherUser, "company");
  await nomad.cluster("stop-server");
  await signInAtProvider(otherUser, "ada-view");
  await expect(otherUser.getByRole("dialog").getByRole("alert")).toContainText("Nomad cannot be reached");
});

// This release checks no state itself, and lets a nonce be used any number of times.
test("a sign-in works once, only in the browser that began it, and returns only to our pages", async ({
  lab,
  page,
  otherUser,
}) => {
  const nomad = await lab.startNomad(0, { ACL: "true", NOMAD: nomadBinary("1.7.7") });
  const { site } = await startSite(lab, nomad);
  const begin = async (return_to: string) => {
    const response = await page.request.post(`${site}/api/v1/session/oidc`, { data: { method: "company", return_to } });
    return ((await response.json()) as { url: string }).url;
  };
  const authUrl = await begin("//evil.example/");
  const pending = await page.context().cookies(callbackOf(site));
  expect(pending).toMatchObject([{ httpOnly: true, sameSite: "Lax", path: "/plimsoll/oidc/callback" }]);

  await otherUser.goto(authUrl);
  await signInAtProvider(otherUser, "mallory-operate");
  await expect(otherUser.getByRole("alert")).toHaveText(ALREADY_USED);
  await expect(headline(otherUser)).toHaveText(SIGN_IN);

  await page.goto(authUrl);
  await signInAtProvider(page, "ada-view");
  await expect(page.getByRole("button", { name: "Sign out" })).toBeVisible();
  await expect(page).toHaveURL(`${site}/`);

  // Even with a copy of the cookie, and a new code from the provider.
  await otherUser.context().addCookies(pending);
  await otherUser.goto(authUrl);
  await expect(otherUser.getByRole("alert")).toHaveText(ALREADY_USED);

  const replaced = await page.context().cookies(`${site}/`);
  await page.goto(await begin("/coverage"));
  await expect(page).toHaveURL(`${site}/coverage`);
  await otherUser.context().addCookies(replaced);
  await otherUser.reload();
  await expect(headline(otherUser)).toHaveText("You have been signed out");
});

test("a person who takes longer at the provider than Nomad allows is signed in all the same", async ({ lab, page }) => {
  const nomad = await lab.startNomad(0, { ACL: "true" });
  const { site, second } = await startSite(lab, nomad);
  await page.goto(`${site}/coverage`);
  await clickMethod(page, "company");
  await expect(page.getByLabel("Name", { exact: true })).toBeVisible();
  const expiresAt = Date.now() + 62_000;
  await expect.poll(() => Date.now(), { timeout: 90_000 }).toBeGreaterThan(expiresAt);
  await signInAtProvider(page, "ada-view");
  await expect(page.getByRole("button", { name: "Sign out" })).toBeVisible();
  await expect(page).toHaveURL(`${site}/coverage`);
  expect(second.child.stderr).toContain("Nomad no longer knows the sign-in");
});

test("doctor checks that a method allows the redirect address, and that it names people", async ({ lab }) => {
  const nomad = await lab.startNomad(0, { ACL: "true" });
  const site = "https://ops.example/plimsoll";
  const doctor = async (code: number, ...args: string[]) => {
    const result = await lab.run(["doctor", ...args], nomad.env);
    expectExitCode(result, code);
    return result.stdout.match(/^\S+ +sso .*/gm)?.join("\n");
  };
  expect(await doctor(0, "--public-url", site)).toMatch(/^off .*no OIDC auth method/);
  const issuer = await startProvider(lab, site);
  await addAuthMethod(nomad, "elsewhere", issuer, ["https://nomad.example"]);
  expect(await doctor(1, "--public-url", `${site}/`)).toMatch(/^FAILED .*elsewhere does not allow https:\S+callback\./);
  expect(await doctor(0)).toMatch(/^off .*pass --public-url/);
  await addAuthMethod(nomad, "nameless", issuer, [site], { TokenNameFormat: "" });
  expect(await doctor(0, "--public-url", site)).toMatch(
    /^ok .*nameless allows.*\nWARNING .*every token the same name.*\nWARNING .*elsewhere does not allow/,
  );
});
