//! Names the stratum of each logged layer.

use foldhash::HashMap;

use crate::grouping::group_indices;
use crate::schema::Terms;
use crate::tokenizer::Group;

const MAX_NAME_WORDS: usize = 8;
const MAX_CODES_PER_DESCRIPTION: usize = 2;
/// A longer geology code is itself a name.
const MAX_CODE_LENGTH: usize = 5;

/// The descriptions of the ABBR group, by heading and code.
pub struct Abbreviations<'a>(HashMap<(&'a str, &'a str), &'a str>);

impl<'a> Abbreviations<'a> {
    pub fn new(groups: &'a [Group]) -> Self {
        let mut descriptions = HashMap::default();
        for group in groups.iter().filter(|group| group.name == "ABBR") {
            let fields = ["HDNG", "CODE", "DESC"].map(|suffix| group.find_own_field(suffix));
            for index in 0..group.get_record_count() {
                let [heading, code, description] = fields.map(|field_index| group.get_text(index, field_index));
                if description.contains(char::is_alphabetic) && description.len() >= code.len() {
                    descriptions.entry((heading.trim_start_matches(['*', '?']), code)).or_insert(description);
                }
            }
        }
        // A description that many codes share, such as "Undefined", names none of them.
        let mut code_counts = HashMap::default();
        for (&(heading, _), &description) in &descriptions {
            *code_counts.entry((heading, description)).or_insert(0) += 1;
        }
        descriptions
            .retain(|&(heading, _), description| code_counts[&(heading, *description)] <= MAX_CODES_PER_DESCRIPTION);
        Self(descriptions)
    }

    /// Returns the description of a field's code, else the code, or "" if the field has no letter or digit.
    pub fn expand(&self, group: &'a Group, record_index: usize, field_index: Option<usize>) -> &'a str {
        let code = group.get_text(record_index, field_index);
        match field_index {
            Some(index) if code.contains(char::is_alphanumeric) => {
                self.0.get(&(group.headings[index].as_str(), code)).copied().unwrap_or(code)
            }
            _ => "",
        }
    }
}

/// Returns the stratum of each record of a GEOL group. Names that differ only in case get one spelling.
pub fn name_strata<'a>(group: &'a Group, abbreviations: &Abbreviations<'a>, terms: &Terms) -> Vec<&'a str> {
    let [geology, formation, lexicon, reference, second_geology, legend, description] =
        ["GEOL", "FORM", "BGS", "STAT", "GEO2", "LEG", "DESC"].map(|suffix| group.find_own_field(suffix));
    let indices = 0..group.get_record_count();
    // GEOL_STAT more often numbers the layers of each trial pit than names units.
    let named_count = indices.clone().filter(|&index| group.get_text(index, reference).contains(char::is_alphabetic));
    let reference = reference.filter(|_| 2 * named_count.count() > indices.len());
    let expand = |index, fields: &[Option<usize>]| {
        let mut names = fields.iter().map(|&field| abbreviations.expand(group, index, field));
        names.find(|name| !name.is_empty()).map(|name| strip_uncertainty(name, terms))
    };
    let units: Vec<Option<&str>> = (indices.clone())
        .map(|index| {
            expand(index, &[formation, lexicon])
                .or_else(|| find_described_unit(group.get_text(index, description), terms))
        })
        .collect();
    let mut names: Vec<&str> = (indices.clone())
        .map(|index| {
            (expand(index, &[geology]).or(units[index]))
                .or_else(|| expand(index, &[reference, second_geology, legend]))
                .or_else(|| find_principal_material(group.get_text(index, description), terms))
                .unwrap_or_default()
        })
        .collect();
    // A code that ABBR does not define takes the name that most of its layers are given.
    for members in group_indices(indices, |index| group.get_text(index, geology)) {
        let code = group.get_text(members[0], geology);
        if (1..=MAX_CODE_LENGTH).contains(&code.len()) && names[members[0]] == code {
            let keys: Vec<String> =
                members.iter().map(|&index| normalize_name(units[index].unwrap_or_default())).collect();
            let mut namesakes = group_indices(0..keys.len(), |position| keys[position].as_str()).into_iter();
            let majority = namesakes.find(|positions| 2 * positions.len() > keys.len());
            if let Some(name) = majority.and_then(|positions| units[members[positions[0]]]) {
                members.iter().for_each(|&index| names[index] = name);
            }
        }
    }
    let mut spellings = HashMap::default();
    names.into_iter().map(|name| *spellings.entry(normalize_name(name)).or_insert(name)).collect()
}

/// Returns a key that ignores case, punctuation and a final rank such as "Formation".
fn normalize_name(name: &str) -> String {
    let mut key = name.to_lowercase();
    key.retain(char::is_alphanumeric);
    let stem = ["formation", "group", "member"].iter().find_map(|rank| key.strip_suffix(rank));
    key.truncate(stem.map_or(key.len(), str::len));
    key
}

fn contains_word(words: &[String], word: &str) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

fn split_words(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Removes brackets, question marks and a leading word such as "possible".
fn strip_uncertainty<'a>(name: &'a str, terms: &Terms) -> &'a str {
    let name = name.trim_matches([' ', '?', '.', '[', ']']);
    match name.split_once(' ') {
        Some((first, rest)) if contains_word(&terms.uncertainty_words, first) => rest.trim_start(),
        _ => name,
    }
}

/// Returns the geological unit that a description names in brackets, or that it starts with.
fn find_described_unit<'a>(description: &'a str, terms: &Terms) -> Option<&'a str> {
    let text = strip_uncertainty(description, terms);
    let leading_unit = (terms.leading_units.iter())
        .find_map(|unit| text.get(..unit.len()).filter(|start| start.eq_ignore_ascii_case(unit)));
    // The brackets after "MADE GROUND" describe its constituents.
    leading_unit.or_else(|| {
        let mut is_trailing = true;
        description.rsplit(['(', '[']).zip(description.rmatches(['(', '['])).find_map(|(part, _)| {
            let (content, after) = part.split_once([')', ']']).unwrap_or((part, ""));
            is_trailing &= !after.contains(char::is_alphanumeric);
            parse_unit_name(content, is_trailing, terms)
        })
    })
}

fn parse_unit_name<'a>(content: &'a str, is_trailing: bool, terms: &Terms) -> Option<&'a str> {
    // A weathering grade or subdivision follows the name.
    let ends = [",", ":", ";", ". ", " GRADE", " Grade", " grade"].into_iter().filter_map(|mark| content.find(mark));
    let ends =
        ends.chain(["FORMATION", "Formation"].into_iter().filter_map(|rank| Some(content.find(rank)? + rank.len())));
    let name = strip_uncertainty(&content[..ends.min().unwrap_or(content.len())], terms).trim_end_matches([' ', '-']);
    let words = split_words(name);
    let is_remark = |word: &str| contains_word(&terms.remark_words, word) || word.starts_with(char::is_numeric);
    if words.clone().count() > MAX_NAME_WORDS || words.clone().any(is_remark) {
        return None;
    }
    let has_unit_word = words.clone().any(|word| contains_word(&terms.unit_words, word));
    let has_material =
        words.clone().any(|word| contains_word(&terms.principal_materials, word.trim_end_matches(['s', 'S'])));
    let is_uppercase = !name.contains(char::is_lowercase);
    let is_capitalized = words.clone().all(|word| !word.starts_with(char::is_lowercase) || word.len() <= 3);
    let is_name = if is_trailing {
        let is_proper_name = is_capitalized && has_material && !name.starts_with(char::is_lowercase);
        (has_unit_word && (is_capitalized || words.clone().count() <= 3))
            || is_proper_name
            || (is_uppercase && words.clone().any(|word| word.len() > 4))
    } else {
        is_capitalized && has_unit_word
    };
    is_name.then_some(name)
}

/// Returns the soil or rock that a description writes in capitals.
fn find_principal_material<'a>(description: &'a str, terms: &Terms) -> Option<&'a str> {
    split_words(description)
        .find(|word| !word.contains(char::is_lowercase) && contains_word(&terms.principal_materials, word))
}
