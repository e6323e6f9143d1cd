//! Form fields made from the API's description, so that a setting's name, choices and help are written once.

use std::sync::LazyLock;

use maud::{Markup, html};
use serde_json::{Value, json};

use crate::data::ReadOptions;
use crate::http::description;
use crate::report::words::{self, prose};

/// Each setting of an experiment.
pub static SETTINGS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let schemas = &json!(description())["components"]["schemas"];
    fields_of(&schemas["Params"], schemas)
});

/// Each option for reading a file.
pub static READING: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let mut named = Vec::new();
    <ReadOptions as utoipa::ToSchema>::schemas(&mut named);
    let schemas = named.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
    fields_of(&json!(<ReadOptions as utoipa::PartialSchema>::schema()), &Value::Object(schemas))
});

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub help: String,
    pub control: Control,
}

#[derive(Debug, PartialEq)]
pub enum Control {
    OneOf(Vec<Value>),
    SomeOf(Vec<Value>),
    Text,
    /// A number, or any other JSON.
    Free,
}

fn fields_of(object: &Value, schemas: &Value) -> Vec<Field> {
    let properties = object["properties"].as_object().into_iter().flatten();
    properties.map(|(name, property)| Field::new(name, property, schemas)).collect()
}

/// A schema, then each that it stands for: the one beside null, and the one that it refers to.
fn layers<'a>(schema: &'a Value, schemas: &'a Value) -> Vec<&'a Value> {
    let inner = |schema: &&'a Value| match (schema["$ref"].as_str(), schema["oneOf"].as_array().map(Vec::as_slice)) {
        (Some(reference), _) => schemas.get(reference.rsplit('/').next()?),
        (_, Some([only, null] | [null, only])) if null["type"] == "null" => Some(only),
        _ => None,
    };
    std::iter::successors(Some(schema), inner).collect()
}

fn choices(layers: &[&Value]) -> Option<Vec<Value>> {
    layers.iter().find_map(|layer| layer["enum"].as_array().cloned())
}

impl Field {
    fn new(name: &str, property: &Value, schemas: &Value) -> Self {
        let own = layers(property, schemas);
        let help = own.iter().find_map(|layer| layer["description"].as_str()).unwrap_or_default();
        let is = |kind: &str| property["type"] == kind || property["type"][0] == kind;
        let control = match (choices(&own), choices(&layers(&property["items"], schemas))) {
            (Some(choices), _) => Control::OneOf(choices),
            (_, Some(choices)) => Control::SomeOf(choices),
            _ if is("boolean") => Control::OneOf(vec![true.into(), false.into()]),
            _ if is("string") => Control::Text,
            _ => Control::Free,
        };
        Self { name: name.into(), help: help.into(), control }
    }

    /// An empty field is not sent. `defaults` say what then holds, by preset; the first is shown at first.
    pub fn input(&self, defaults: &[(String, String)]) -> Markup {
        let shown = defaults.first().map_or("automatic", |(_, default)| default);
        let by_preset = (!defaults.is_empty()).then(|| {
            Value::Object(defaults.iter().map(|(preset, text)| (preset.clone(), json!(text))).collect()).to_string()
        });
        match &self.control {
            Control::OneOf(choices) => self.labelled(html! {
                select data-key=(self.name) {
                    option value="" data-defaults=[by_preset] { (shown) }
                    @for choice in choices.iter().map(words::setting) { option { (choice) } }
                }
            }),
            Control::SomeOf(choices) => self.boxes(choices),
            Control::Text | Control::Free => self.labelled(html! {
                input type="text" data-key=(self.name) data-text[self.control == Control::Text] placeholder=(shown)
                    data-defaults=[by_preset] autocomplete="off" autocapitalize="off" spellcheck="false";
            }),
        }
    }

    /// A choice among the user's own things, each a value and its label.
    pub fn picker<'a>(&self, choices: impl IntoIterator<Item = (String, &'a str)>) -> Markup {
        self.labelled(html! {
            select data-key=(self.name) data-text {
                option value="" { "none" }
                @for (value, label) in choices { option value=(value) { (label) } }
            }
        })
    }

    fn labelled(&self, control: Markup) -> Markup {
        html! { label.field { code { (self.name) } (control) small { (prose(&self.help)) } } }
    }

    fn boxes(&self, choices: &[Value]) -> Markup {
        html! {
            fieldset.field.wide {
                legend { code { (self.name) } }
                .choices {
                    @for choice in choices.iter().map(words::setting) {
                        label { input type="checkbox" data-key=(self.name) value=(choice); (choice) }
                    }
                }
                small { (prose(&self.help)) " With none ticked, the preset decides." }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_has_a_line_of_help() {
        let bare = SETTINGS.iter().chain(&*READING).filter(|field| field.help.is_empty());
        assert_eq!(bare.map(|field| &field.name).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn a_field_gets_the_control_of_its_type() {
        let control = |name: &str| &SETTINGS.iter().chain(&*READING).find(|field| field.name == name).unwrap().control;
        assert_eq!(control("resample"), &Control::OneOf(vec![json!("under"), json!("over")]));
        assert_eq!(control("date_order"), &Control::OneOf(vec![json!("day_first"), json!("month_first")]));
        assert!(matches!(control("learners"), Control::SomeOf(families) if families.len() == 13));
        assert_eq!([control("positive_class"), control("cxpb")], [&Control::Text, &Control::Free]);
    }
}
