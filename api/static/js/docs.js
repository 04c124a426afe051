// The API reference. The validator is off, because it is a service on another host.
SwaggerUIBundle({ url: "/openapi.json", dom_id: "#reference", validatorUrl: null });
