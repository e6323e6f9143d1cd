//! The API's description, generated from the handlers. What all routes share is added here, once.

use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};

use super::{access, api, problem};
use crate::evolve::Generation;
use crate::store::StatusChange;

#[derive(OpenApi)]
#[openapi(info(title = "Menagerie"), components(schemas(problem::Details, StatusChange, Generation)))]
struct Outline;

pub fn description() -> utoipa::openapi::OpenApi {
    let mut description = Outline::openapi().merge_from(api::routes().into_openapi());
    (description.info.license, description.info.contact) = (None, None);
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", token);
    let failure = ResponseBuilder::new()
        .description("A problem, whose `detail` names the cause")
        .content(problem::MEDIA_TYPE, Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for (path, item) in &mut description.paths.paths {
        for operation in [&mut item.get, &mut item.post, &mut item.put, &mut item.delete].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), failure.clone().into());
            if !access::is_public(path) {
                // The empty requirement stands for a server that has no token.
                operation.security = Some(vec![SecurityRequirement::new("token", [""; 0]), Default::default()]);
            }
        }
    }
    description
}
