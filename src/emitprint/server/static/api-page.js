import { token } from "./server.js";

const page = SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#page",
  validatorUrl: null,
  onComplete: () => token() && page.preauthorizeApiKey("Token", token()),
});
