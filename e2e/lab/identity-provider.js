#!/usr/bin/env node
// Runs a real OpenID provider on loopback, until it is stopped.
//
//   identity-provider.js PORT REDIRECT_URI...
//
// Its one client is "nomad", with the secret "a-client-secret". Anybody can sign in, with no password. A person's
// claims are "email", which is NAME@example.com, and "groups", which has what follows the first hyphen of NAME.
// Prints "ready: ISSUER".

import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import process from "node:process";
import { URL } from "node:url";
import Provider from "oidc-provider";

const [port, ...redirectUris] = process.argv.slice(2);
const issuer = `http://127.0.0.1:${port}`;
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(issuer, {
  clients: [{ client_id: "nomad", client_secret: "a-client-secret", redirect_uris: redirectUris }],
  jwks: { keys: [key] },
  cookies: { keys: ["a-cookie-key"] },
  claims: { openid: ["sub", "email", "groups"] },
  conformIdTokenClaims: false,
  // Its own pages load fonts from the internet.
  features: { devInteractions: { enabled: false } },
  renderError: (context, details) => void (context.body = details),
  findAccount: (_, name) => ({
    accountId: name,
    claims: () => ({ sub: name, email: `${name}@example.com`, groups: name.split("-").slice(1) }),
  }),
});

const FORM = `<!doctype html><meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">
<title>Identity provider</title><form><label>Name <input name="name"></label>
<button>Allow</button> <button name="deny" value="1">Deny</button></form>`;

async function interact(request, response) {
  const query = new URL(request.url, issuer).searchParams;
  if (query.has("deny")) return provider.interactionFinished(request, response, { error: "access_denied" });
  const accountId = query.get("name");
  if (!accountId) return response.setHeader("Content-Type", "text/html").end(FORM);
  const grant = new provider.Grant({ accountId, clientId: "nomad" });
  grant.addOIDCScope("openid");
  const consent = { grantId: await grant.save() };
  return provider.interactionFinished(request, response, { login: { accountId }, consent });
}

const protocol = provider.callback();
createServer((request, response) => {
  if (!request.url.startsWith("/interaction/")) return protocol(request, response);
  interact(request, response).catch((error) => response.writeHead(400).end(String(error)));
}).listen(Number(port), "127.0.0.1", () => process.stdout.write(`ready: ${issuer}\n`));
