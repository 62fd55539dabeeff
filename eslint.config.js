// The ESLint configuration for the end-to-end tests and the front end's JavaScript.

import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(
  { ignores: ["target/", "e2e/test-results/"] },
  js.configs.recommended,
  { files: ["frontend/static/*.js"], languageOptions: { globals: { document: "readonly", localStorage: "readonly" } } },
  {
    files: ["e2e/**/*.ts"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    // Playwright finds a fixture's dependencies by destructuring its first parameter, so an empty pattern is needed.
    rules: { "no-empty-pattern": ["error", { allowObjectPatternsAsParameters: true }] },
  },
);
