# Published WordPress posts and pages, each with its author, custom fields, terms and comments.

source:
  host: ${DB_HOST:-localhost}
  port: ${DB_PORT:-3306}
  user: ${DB_USER:-rowfold}
  password: ${DB_PASSWORD:-}
  database: ${DB_NAME:-wordpress}

data_dir: ${DATA_DIR:-data}

dictionaries:
  # Only these columns: wp_users also contains password hashes and addresses.
  author:
    table: wp_users
    fields: {name: display_name, slug: user_nicename}
  taxonomy:
    table: wp_term_taxonomy
    value: taxonomy
  term:
    table: wp_term_taxonomy
    value: {one: wp_terms, join: {term_id: term_id}, fields: [name, slug]}

datasets:
  post:
    table: wp_posts
    where: post_status = 'publish' AND post_type IN ('post', 'page') AND post_password = ''
    schedule: "30 3 * * *"
    fields:
      id: ID
      type: post_type
      slug: post_name
      title: post_title
      content: post_content
      published: post_date_gmt
      author: {lookup: author, by: post_author}
      # An attribute table as an object: {"mood": "calm"}. Names that start with _ are internal to WordPress.
      meta:
        many: wp_postmeta
        join: {post_id: ID}
        where: LEFT(meta_key, 1) <> '_'
        keyed_by: meta_key
        value: meta_value
      # A list for each taxonomy: {"category": [...], "post_tag": [...]}.
      terms:
        many: wp_term_relationships
        join: {object_id: ID}
        order: [term_order]
        grouped_by: {lookup: taxonomy, by: term_taxonomy_id}
        value: {lookup: term, by: term_taxonomy_id}
      comments:
        many: wp_comments
        join: {comment_post_ID: ID}
        where: comment_approved = '1'
        aggregate: COUNT(*)
