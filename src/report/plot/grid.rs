//! A heat map. It is a table with its figures written in, so that the shading only helps.

use maud::{Markup, html};

/// A cell's text, and how dark it is from 0 to 1.
#[derive(Debug, Default)]
pub struct Shade {
    pub text: String,
    pub depth: f64,
}

/// `down` and `across` are each a title and the names along that side.
pub fn shaded_table(
    down: (&str, &[String]),
    across: (&str, &[String]),
    cell: impl Fn(usize, usize) -> Shade,
) -> Markup {
    html! {
        .scroll tabindex="0" {
            table.shaded {
                thead {
                    tr { td {} th.side colspan=(across.1.len()) scope="colgroup" { (across.0) } }
                    tr { th.side scope="col" { (down.0) } @for name in across.1 { th scope="col" { (name) } } }
                }
                tbody {
                    @for (row, name) in down.1.iter().enumerate() {
                        tr {
                            th scope="row" { (name) }
                            @for Shade { text, depth } in (0..across.1.len()).map(|column| cell(row, column)) {
                                td class={ "depth-" ((depth.clamp(0.0, 1.0) * 5.0).round() as u8) } { (text) }
                            }
                        }
                    }
                }
            }
        }
    }
}
