import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(
  { ignores: ["target/", "e2e/test-results/"] },
  js.configs.recommended,
  { files: ["frontend/static/*.js"], languageOptions: { globals: { document: "readonly" } } },
  {
    files: ["e2e/**/*.ts"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    // Playwright reads a fixture's needs from the pattern of its first parameter, even an empty one.
    rules: { "no-empty-pattern": ["error", { allowObjectPatternsAsParameters: true }] },
  },
);
