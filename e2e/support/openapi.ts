// Validates responses against the server's own OpenAPI document.

import { Ajv2020 } from "ajv/dist/2020.js";
import { expect, getJson } from "./fixtures.ts";

interface Operation {
  parameters?: { name: string }[];
  responses: Record<string, { content?: Record<string, { schema?: object }> }>;
}

export class OpenApiDocument {
  private readonly ajv = new Ajv2020({ strict: false, validateFormats: false });

  private constructor(
    private readonly document: { paths: Record<string, Record<string, Operation>>; components: object },
  ) {}

  static async load(url: string): Promise<OpenApiDocument> {
    return new OpenApiDocument(await getJson(`${url}/api/v1/openapi.json`));
  }

  /** All documented routes, such as `GET /healthz`. */
  get routes(): string[] {
    return Object.entries(this.document.paths).flatMap(([path, operations]) =>
      Object.keys(operations).map((method) => `${method.toUpperCase()} ${path}`),
    );
  }

  accepts(route: string, parameter: string): boolean {
    const [method, path] = route.split(" ");
    return this.document.paths[path][method.toLowerCase()].parameters?.some(({ name }) => name === parameter) ?? false;
  }

  /** Fails unless the response has a documented status and content type, and matches its schema. */
  check(route: string, status: number, type: string, body: string): void {
    const [method, path] = route.split(" ");
    const { responses } = this.document.paths[path][method.toLowerCase()];
    const described = responses[status >= 400 ? "default" : status];
    expect(Object.keys(described.content ?? { "": 0 }), `${route} ${status}`).toContain(type.split(";")[0]);
    const schema = described.content?.[type]?.schema;
    if (!schema) return;
    const isValid = this.ajv.validate({ ...schema, components: this.document.components }, JSON.parse(body));
    expect(isValid, `${route}: ${this.ajv.errorsText()}`).toBe(true);
  }
}
